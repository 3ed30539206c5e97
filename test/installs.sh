#!/usr/bin/env bash
# Install the last commit as a user would: from a wheel, from a git URL and through colcon, each
# into a new environment. Run it by hand, with no ROS sourced. It downloads packages for minutes.
set -euo pipefail
if [[ -n ${ROS_DISTRO:-} ]]; then
  echo "the ros extra must not meet a sourced ROS: run this in a fresh shell" >&2
  exit 2
fi
unset PYTHONPATH

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
clone=$work/src/ssle_ros
git clone --quiet "$(dirname "$0")/.." "$clone"
cd "$work"
failures=0
system_python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
PATH=$work/venv/bin:$PATH

new_venv() { "$system_python" -m venv --clear "$work/venv"; }
add() { pip install --quiet -c "$clone/constraints.txt" "$@"; }
lacks() { ! python -c "import $1"; }
has_points() { grep -aq '^element vertex [1-9]' "$1"; }

# A failure is counted, and does not hide the checks after it.
check() {
  if "$@" >check.log 2>&1; then
    echo "ok    $way$extras: $*"
  else
    echo "FAIL  $way$extras: $*"
    cat check.log
    failures=$((failures + 1))
  fi
}

depth() {
  "$ssle" depth sweep --rig reference -o out/depth || return
  for cloud in out/depth/*.ply; do has_points "$cloud" || return; done
}

reconstruct() {
  rm -f "out/$1.ply"
  "$ssle" reconstruct "$1" --rig reference -o "out/$1.ply" && has_points "out/$1.ply"
}

demo() {
  sh "$clone/test/isolated.sh" "$ssle" demo -o out/demo &&
    has_points out/demo/cloud.ply && has_points out/demo/fused.ply
}

# Each way takes a list of extras, such as "[sim]", and sets `ssle` to the program that it installs.
from_wheel() {
  add "$(echo dist/*.whl)$1"
  ssle=$work/venv/bin/ssle
}

from_git() {
  add "ssle_ros$1 @ git+file://localhost$clone" # Older pips refuse a URL with no host here.
  ssle=$work/venv/bin/ssle
}

from_colcon() {
  # Keep only the dependencies, so that pip's copy cannot stand in for what colcon leaves out.
  add "$clone$1" colcon-{core,ros,bash,python-setup-py,recursive-crawl}
  pip uninstall --quiet --yes ssle_ros
  python -m colcon build --base-paths src
  set +u
  # shellcheck source=/dev/null
  source install/setup.bash
  set -u
  ssle=$work/install/ssle_ros/lib/ssle_ros/ssle
}

install_with() {
  extras=$1
  "from_$way" "$extras"
}

new_venv
pip wheel --quiet --no-deps -w dist "$clone"
from_wheel '[sim]'
"$ssle" simulate -o sweep --sweep 20 --frames 4
"$ssle" simulate -o white --sweep 20 --frames 4 --white

for way in wheel git colcon; do
  rm -rf out
  new_venv

  install_with ''
  check lacks torch
  check lacks rclpy
  check depth
  check reconstruct sweep

  install_with '[ros]'
  check demo

  install_with '[reconstruct]'
  check reconstruct white
done
echo "$failures failed"
((failures == 0))
