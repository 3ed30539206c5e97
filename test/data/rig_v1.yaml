format_version: 1
lens:
  focal_length_radii: 1.5
  division_xi: -0.25
  principal_point_radii: [0.012, -0.008]
  rotation_center_radii: [-0.020, 0.015]
  view_angle_deg: 0.0
  notch:
    height_radii: 0.045
    half_width_deg: 2.5
projector:
  position_m: [0.0, 0.0045, 0.0]
  rotation_vector_deg: [1.0, 0.0, 0.0]
  division_xi: -0.20
  lit_radius: 0.64
mask:
  period: 0.054
  phase_periods: 0.0
working_range_m: [0.055, 0.150]
