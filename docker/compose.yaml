# See docs/docker.md.
name: ssle

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile
  args:
    SSLE_UID: ${SSLE_UID:-1000}
    SSLE_GID: ${SSLE_GID:-1000}
    APT_PACKAGES: ${SSLE_APT_PACKAGES:-}

x-confined: &confined
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-live: &live
  <<: *confined
  # GigE discovery needs the host's network. Fast DDS then takes the host's nodes for local ones,
  # and sends to them through /dev/shm, so that must be shared too.
  network_mode: host
  ipc: host
  environment:
    ROS_DOMAIN_ID:
    ROS_AUTOMATIC_DISCOVERY_RANGE:
    # For `ros2 bag` and other tools. Our own nodes apply it anyway.
    FASTRTPS_DEFAULT_PROFILES_FILE: /opt/ssle/share/ssle_ros/config/fastdds.xml
  # A replugged camera gets a new device file, so allow USB's major number rather than one file.
  device_cgroup_rules: ["c 189:* rw"]
  volumes:
    - /dev/bus/usb:/dev/bus/usb
    - home:/home/ssle
    - type: bind
      source: ${SSLE_DATA:-..}
      target: /data
      bind: {create_host_path: false} # Docker would make it as root.

services:
  cpu:
    <<: *live
    build: {<<: *build, target: cpu}

  tensorrt:
    <<: *live
    build: {<<: *build, target: tensorrt}
    profiles: [tensorrt]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  test:
    <<: *confined
    build: {<<: *build, target: test}
    profiles: [test]
    network_mode: none # Test frames must never reach a robot.
    shm_size: 2gb # Each ROS process takes 64 MB, which is all that Docker gives by default.

volumes:
  home:
