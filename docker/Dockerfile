# Targets: cpu (the default), tensorrt and test. See docs/docker.md.
# Ubuntu and ROS keep only the newest build of a package, so apt's versions are not pinned.
# hadolint global ignore=DL3008,DL3066

FROM ros:jazzy-ros-base AS base
ARG APT_PACKAGES=""
# hadolint ignore=SC2086
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        gir1.2-aravis-0.8 python3-gi python3-venv ros-jazzy-xacro $APT_PACKAGES \
    && rm -rf /var/lib/apt/lists/*

# Ubuntu's own Python takes no pip packages. This one still sees apt's, such as gi and colcon.
ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
RUN python3 -m venv --system-site-packages /opt/venv && pip install --no-cache-dir uv==0.14.0

# The base image's user holds ID 1000. And libudev reports no replugged camera unless
# /run/udev/control exists; an empty file will do.
ARG SSLE_UID=1000
ARG SSLE_GID=1000
RUN userdel --remove ubuntu \
    && groupadd --non-unique --gid "$SSLE_GID" ssle \
    && useradd --no-log-init --create-home --uid "$SSLE_UID" --gid ssle --groups plugdev ssle \
    && install -d -o ssle -g ssle /data \
    && install -D -m 644 /dev/null /run/udev/control

# The dependencies need only these files, so a change to the code does not fetch them again.
WORKDIR /opt/requirements
COPY setup.py package.xml constraints.txt ./
COPY resource resource
# Jazzy's binaries, cv_bridge among them, need NumPy 1. Rerun then needs an older pyarrow.
RUN printf '%s\n' 'numpy<2' 'rerun-sdk[numpy1]' > numpy1.txt
COPY --chmod=755 docker/entrypoint.sh /usr/local/bin/
ENTRYPOINT ["entrypoint.sh"]
CMD ["ssle", "--help"]
# `ros2 launch` stops its nodes cleanly only on this signal.
STOPSIGNAL SIGINT


# The installed programs keep the interpreter that ran colcon, so it must be the environment's.
FROM base AS workspace
WORKDIR /opt/workspace
COPY . src/ssle_ros
RUN . /opt/ros/jazzy/setup.sh && python -m colcon build --merge-install --install-base /opt/ssle


FROM base AS cpu-dependencies
RUN uv pip install --torch-backend cpu -c constraints.txt -r setup.py -r numpy1.txt \
    --extra sim --extra reconstruct --extra view


# The wheels bring CUDA 13 with them, and the host brings the driver.
FROM base AS tensorrt
RUN uv pip install -c constraints.txt -r setup.py -r numpy1.txt 'tensorrt-cu13==10.16.*' \
    --extra endovggt --extra view
COPY --from=workspace /opt/ssle /opt/ssle
USER ssle
WORKDIR /data


FROM cpu-dependencies AS test
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        aravis-tools iproute2 ros-jazzy-cv-bridge ros-jazzy-moveit-ros-perception \
        ros-jazzy-rosbag2 ros-jazzy-sensor-msgs-py ros-jazzy-ur-description \
        ros-jazzy-ur-moveit-config ros-jazzy-ur-robot-driver \
    && rm -rf /var/lib/apt/lists/*
RUN echo pygobject > from-apt.txt \
    && uv pip install --torch-backend cpu -c constraints.txt -r setup.py -r numpy1.txt \
        --extra dev --excludes from-apt.txt
COPY --from=workspace /opt/ssle /opt/ssle
COPY --from=workspace --chown=ssle:ssle /opt/workspace/src/ssle_ros /home/ssle/ssle_ros
USER ssle
WORKDIR /home/ssle/ssle_ros
# The tests have no network. A failure stops the build, or the cached layer would skip them for good.
RUN python -c 'from endovggt_ros.model import config, weights; weights.read_pretrained(config.SMALL.backbone)'
CMD ["sh", "test/isolated.sh", "python", "-m", "pytest"]


FROM cpu-dependencies AS cpu
COPY --from=workspace /opt/ssle /opt/ssle
USER ssle
WORKDIR /data
