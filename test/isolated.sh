#!/bin/sh
# Run a command in a network namespace of its own, so that test frames never reach a robot.
# Where the system allows none, conftest.py still keeps DDS on loopback and in its own domain.
for flags in -n -rn; do
  if unshare "$flags" ip link set lo up 2>/dev/null; then
    exec unshare "$flags" sh -c 'ip link set lo up && exec "$@"' sh "$@"
  fi
done
exec "$@"
