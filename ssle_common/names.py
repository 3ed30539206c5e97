"""The names that more than one module must agree on."""

NAMESPACE = "/ssle"

RAW_IMAGE_TOPIC = "camera/image_raw"
TRUE_DEPTH_TOPIC = "camera/true_depth"
RECTIFIED_TOPIC = "rectified/image_rect"
DEPTH_TOPIC = "depth/image_rect"
POINTS_TOPIC = "points"
DIAGNOSTICS_TOPIC = "/diagnostics"

HEAD_LINK = "ssle_head_link"
SCOPE_LINK = "ssle_scope_link"
SCOPE_FRAME = "ssle_scope_optical_frame"
CAMERA_FRAME = "ssle_camera_optical_frame"
ROLL_JOINT = "ssle_scope_roll_joint"
