PYTHON ?= python3
BIN := .venv/bin

# A sourced ROS supplies rclpy, built for NumPy 1. Without one, the `ros` extra's wheels do.
ifdef ROS_DISTRO
VENV_OPTIONS := --system-site-packages
REQUIREMENTS := -e '.[dev]' 'numpy<2'
else
REQUIREMENTS := -e '.[dev,ros]'
endif
INSTALLED := .venv/installed-for-$(or $(ROS_DISTRO),wheels)

.PHONY: setup demo test lint model

setup: $(INSTALLED)

# The wheels and a sourced ROS must never share an environment, so a switch starts it afresh.
$(INSTALLED): setup.py constraints.txt
	test -e $@ || $(PYTHON) -m venv --clear $(VENV_OPTIONS) .venv
	$(BIN)/pip install --progress-bar off -c constraints.txt $(REQUIREMENTS)
	touch .venv/COLCON_IGNORE $@

demo: setup
	$(BIN)/ssle demo

test: setup
	sh test/isolated.sh $(BIN)/python -m pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

model: setup
	$(BIN)/python -m ssle_ros.training out/model
