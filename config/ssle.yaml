# Parameters of `ssle run` and of the launch files. Their options set source, topic and rig.
/ssle/camera:
  ros__parameters:
    use_sim_time: false
    rate_hz: 26.0  # For the simulator and image files. Videos and bags keep their own pace.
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
