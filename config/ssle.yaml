# Parameters of `ssle run` and of the launch files. Their options set source, topic, rig,
# handeye and arm.
/ssle/camera:
  ros__parameters:
    use_sim_time: false
    rate_hz: 26.0  # Videos and bags keep their own pace.
    serial: ""  # Of the FLIR camera, if there are several.
    exposure_us: 0.0  # 0 meters it inside the scope's boundary.
    max_exposure_us: 15000.0  # For that metering.
    gain_db: 0.0
    pixel_format: Mono8  # Or Mono12p or Mono16.
    binning: 1
    roi_x: 0  # In unbinned pixels. A size of 0 reaches to the sensor's edge.
    roi_y: 0
    roi_width: 0
    roi_height: 0
    start_s: 0.0  # Where a recording starts. Setting it later seeks.
    speed: 1.0  # Of a recording.
    loop: true  # Start a recording again at its end.
    sim_seed: 11  # Picks the simulated scene.
    sim_frames: 16  # The simulated scope turns 3 degrees a frame, this many frames each way.
    sim_moves: false  # It also sweeps over the scene. Reconstruction turns this on.
/ssle/tracker:
  ros__parameters:
    use_sim_time: false
    mount: head  # What the arm holds, and so the root link: head or scope.
    angle_topic: ""  # A JointState topic with the scope's roll, from an encoder or optical tracker.
    angle_joint: ""  # Its joint, if the topic has several.
/ssle/depth:
  ros__parameters:
    use_sim_time: false
    model: ""  # An exported ONNX graph. Empty for the shipped one.
    backend: auto  # The fastest that passes its check. The names are in docs/speed.md.
    threads: 1  # For ONNX Runtime.
/ssle/endovggt:
  ros__parameters:
    use_sim_time: false
    base_frame: base_link  # The arm's poses are used if /tf connects this with the scope.
    checkpoint: shipped  # Or a training run, a checkpoint file, or vggt.
    backbone: ""  # A folder with the frozen weights. Empty to take them from the hub.
    device: auto  # For torch.
    threads: 1
    save_folder: out/endovggt  # For the save service.
/ssle/view:
  ros__parameters:
    use_sim_time: false
    screenshot: ""  # A PNG file. With it Rerun opens no window, and saves the view there.
