PYTHON ?= python3
BIN := .venv/bin

# A sourced ROS supplies rclpy, built for NumPy 1, and its colcon needs the older setuptools.
# Without one, the `ros` extra's wheels do.
ifdef ROS_DISTRO
VENV_OPTIONS := --system-site-packages
REQUIREMENTS := -e '.[dev]' 'numpy<2' 'setuptools<80'
else
REQUIREMENTS := -e '.[dev,ros]'
endif
INSTALLED := .venv/installed-for-$(or $(ROS_DISTRO),wheels)

.PHONY: setup demo test lint model paper

setup: $(INSTALLED)

# The wheels and a sourced ROS must never share an environment, so a switch starts it afresh.
$(INSTALLED): setup.py constraints.txt
	test -e $@ || $(PYTHON) -m venv --clear $(VENV_OPTIONS) .venv
	$(BIN)/pip install --progress-bar off -c constraints.txt $(REQUIREMENTS)
	touch .venv/COLCON_IGNORE $@

demo: setup
	$(BIN)/ssle demo

# The tests run with no network, so EndoVGGT's backbone is fetched first. Without it, its tests skip.
test: setup
	-$(BIN)/python -c 'from endovggt_ros.model import config, weights; weights.read_pretrained(config.SMALL.backbone)'
	sh test/isolated.sh $(BIN)/python -m pytest -p xdist.plugin -n 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

model: setup
	$(BIN)/ssle train shipped -o out/model/first
	$(BIN)/ssle train shipped_refined --start-from out/model/first -o out/model
	$(BIN)/ssle export out/model -o out/model/depth.onnx

# The paper's protocol. MINUTES limits each training; leave it empty for all 161 epochs.
MINUTES ?= 5
PAIRS ?= 722
HUB ?= Intel/dpt-large
PRESETS := paper two_unets compact compact_no_vq compact_no_phase compact_no_phase_no_vq
PAPER_OUT ?= out/paper
SSLE := $(abspath $(BIN))/ssle

paper: setup
	$(SSLE) collect simulate -o $(PAPER_OUT)/set --pairs $(PAIRS)
	cd $(PAPER_OUT) && for preset in $(PRESETS); do \
	  $(SSLE) train $$preset --data set -o $$preset $(MINUTES:%=--minutes %) || exit; done
	cd $(PAPER_OUT) && $(SSLE) evaluate set $(PRESETS) demodulation shipped $(HUB:%=--hub %) -o .
