#!/bin/bash
# Run a command with ROS and ssle_ros sourced.
# shellcheck source=/dev/null
set -e
source /opt/ros/jazzy/setup.bash
source /opt/ssle/local_setup.bash
# colcon puts `ssle` where `ros2 run` looks, not in bin/.
export PATH="/opt/ssle/lib/ssle_ros:$PATH"
exec "$@"
