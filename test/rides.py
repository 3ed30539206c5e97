"""The simulated scope on a UR5, on disk, and how far a calibration or a cloud is from its truth."""

import math
from collections import defaultdict

import numpy as np

from ssle_common.bags.reader import Bag
from ssle_common.robot.handeye_file import load_mount
from ssle_common.robot.poses import apply, matrix_of, rotation_of
from ssle_common.robot.transforms import TransformTree
from ssle_ros.sim.dataset import write_set
from ssle_ros.sim.ride import Ride
from ssle_ros.sim.scope import SimulatedScope


def write_ride(folder, rig, held, count, loop, seed, board=None, size=(720, 540)):
    ride = Ride(SimulatedScope(rig, seed, size), held, loop, board)
    write_set(folder, rig, map(ride.frame, range(count)), "mcap", ride=ride)
    return folder


def pose_error(T, T_true):
    """In millimetres and degrees."""
    miss = np.linalg.inv(T_true) @ T
    return 1000 * np.linalg.norm(miss[:3, 3]), math.degrees(rotation_of(miss).magnitude())


def mount_error(file, folder):
    found, true = (load_mount(each, None) for each in (file, folder / "handeye.calib"))
    assert (found.parent, found.child) == (true.parent, true.child)
    return pose_error(matrix_of(found), matrix_of(true))


def bag_of(folder):
    return Bag(folder, sorted([*folder.glob("*.mcap"), *folder.glob("*.db3")]))


def messages_of(folder):
    bag, by_topic = bag_of(folder), defaultdict(list)
    for recorded in bag.read({topic for topic, _ in bag.counts}):
        by_topic[recorded.topic].append(recorded.message)
    return by_topic


def tree_of(by_topic):
    tree = TransformTree(keep_ns=10**12)
    for topic in ("/tf_static", "/tf"):
        for transform in (t for message in by_topic[topic] for t in message.transforms):
            tree.add(transform, topic == "/tf_static")
    return tree


def points_in_base(cloud, tree, stamp_ns):
    points_m = np.frombuffer(cloud.data, "<f4").reshape(-1, 3)
    T = tree.lookup("base_link", cloud.header.frame_id, stamp_ns)
    return apply(T, points_m[np.isfinite(points_m[:, 2])].astype(float))
