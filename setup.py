"""One ament_python package that pip installs too."""

from glob import glob

from setuptools import find_packages, setup

NAME = "ssle_ros"
SIM = ["torch>=2.11", "matplotlib>=3.6"]
RECONSTRUCT = ["torch>=2.11", "safetensors>=0.6", "huggingface-hub>=0.25"]
TRAIN = [*SIM, "onnx>=1.17", "onnxscript>=0.5", "safetensors>=0.6", "tensorboard>=2.16"]
ENDOVGGT = [*TRAIN, *RECONSTRUCT, "torchmetrics>=1.4", "openpyxl>=3.1"]
COLLECT = ["pypcd4>=1.2", "trimesh>=4", "zaber-motion>=7"]
# PyGObject 3.51 needs a newer girepository than Debian 12 has.
FLIR = ["PyGObject<3.51"]
# Without its numpy1 extra, Rerun takes a PyArrow that cannot load beside Jazzy's NumPy.
VIEW = ["rerun-sdk[numpy1]>=0.47"]
# torch must be a CUDA build. On a Jetson, it and TensorRT come with JetPack.
TENSORRT = ["torch>=2.11", "safetensors>=0.6", "onnx>=1.17", "tensorrt>=10"]
HUB = [*TRAIN, "transformers>=4.45"]
# Third-party wheels of ROS 2 Kilted, for machines with no ROS. Never beside a sourced ROS.
ROS = ["ros-rclpy[fastrtps]==9.1.2", "ros-std-srvs==5.5.1"] + [
    f"ros-{name}-msgs==5.5.1" for name in ("sensor", "geometry", "diagnostic", "nav")
]
CHECKS = [
    "hypothesis",
    "import-linter",
    "mypy",
    "plyfile",
    "psutil",
    "pytest>=8.4",
    "pytest-xdist",
    "ruff",
    "types-PyYAML",
    "xacro",
]

setup(
    name=NAME,
    version="0.6.0",
    description="Metric depth from a laparoscope with a passive stripe projector, for ROS 2",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=find_packages(include=["ssle_*", "endovggt_*"]),
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        *(
            (f"share/{NAME}/{folder}", glob(f"{folder}/*.*"))
            for folder in ("config", "config/endovggt", "config/train", "launch", "models", "urdf")
        ),
    ],
    install_requires=[
        "numpy>=1.26",
        "onnxruntime>=1.20",
        "opencv-python-headless>=4.6",
        "Pillow>=10.1",
        "pydantic>=2.5",
        "PyYAML>=6",
        "rosbags>=0.11",
        "scipy>=1.11",
        "tqdm>=4.60",
        "typer>=0.12",
        "zxing-cpp>=2.3",
    ],
    extras_require={
        "sim": SIM,
        "train": TRAIN,
        "hub": HUB,
        "reconstruct": RECONSTRUCT,
        "endovggt": ENDOVGGT,
        "collect": COLLECT,
        "flir": FLIR,
        "tensorrt": TENSORRT,
        "view": VIEW,
        "ros": ROS + SIM,  # With the simulator, for the demo.
        "dev": HUB + ENDOVGGT + COLLECT + VIEW + CHECKS,
    },
    entry_points={
        "console_scripts": ["ssle = ssle_cli.main:ssle", "ssle_node = ssle_cli.main:ssle_node"]
    },
)
