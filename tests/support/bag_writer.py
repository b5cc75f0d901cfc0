"""Writes small ROS bags, with rosbags, whose every image says which episode, camera and frame it is."""

import io

import numpy as np
from rosbags import rosbag1
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from tests.support.lerobot_writer import GRASP, LENGTH, RELEASE, SIZE, picture

STORE = get_typestore(Stores.ROS2_HUMBLE)
STORE.register(get_types_from_msg("float64 position\nfloat64 max_effort", "control_msgs/msg/GripperCommand"))
ROS1_STORE = get_typestore(Stores.ROS1_NOETIC)
START_NS = 1_700_000_000 * 10**9
INTRINSICS = np.array([[200.0, 0, 96], [0, 210, 64], [0, 0, 1]])
WRIST_GAP = range(20, 24)


def make(kind, *values):
    return STORE.types[kind.replace("/", "/msg/")](*values)


def ns(seconds):
    return START_NS + round(seconds * 1e9)


def header(time_s, frame_id=""):
    return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(ns(time_s), 10**9)), frame_id)


def raw_image(time_s, pixels, encoding, frame_id="", padding=0):
    rows = np.pad(np.frombuffer(pixels.tobytes(), np.uint8).reshape(len(pixels), -1), ((0, 0), (0, padding)))
    layout = (encoding, int(pixels.dtype.byteorder == ">"), rows.shape[1], rows.ravel())
    return make("sensor_msgs/Image", header(time_s, frame_id), *pixels.shape[:2], *layout)


def encoded(image, kind="PNG"):
    content = io.BytesIO()
    image.save(content, kind)
    return content.getvalue()


def compressed_image(time_s, content, description):
    return make("sensor_msgs/CompressedImage", header(time_s), description, np.frombuffer(content, np.uint8))


def joints(time_s, positions):
    values = np.array(list(positions.values()), float)
    return make("sensor_msgs/JointState", header(time_s), list(positions), values, np.empty(0), np.empty(0))


def front_camera(episode=0, length=LENGTH):
    for frame in range(length):
        pixels = np.asarray(picture(episode, 0, frame))[..., ::-1]
        yield "/front/color/image_raw", frame / 10, raw_image(frame / 10, pixels, "bgr8", "front_optical", padding=4)


def robot_messages(episode):
    """Topic, log time and message. The wrist's images arrive late, and the gripper shares the arm's topic."""
    yield from front_camera(episode)
    region = make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    lens = ("plumb_bob", np.zeros(5), INTRINSICS.ravel(), np.eye(3).ravel(), np.zeros(12), 0, 0, region)
    yield "/front/color/camera_info", 0, make("sensor_msgs/CameraInfo", header(0), *SIZE[::-1], *lens)
    yield "/robot_status", 0, make("std_msgs/String", "ok")
    yield "/instruction", 0.05, make("std_msgs/String", "pick up the banana")
    yield "/instruction", 2.45, make("std_msgs/String", "put it in the cup")
    for frame in range(LENGTH):
        time_s, depth_mm = frame / 10, np.full(SIZE[::-1], 1000 + frame, np.uint16)
        yield "/front/aligned_depth/image_raw", time_s, raw_image(time_s, depth_mm, "16UC1", "front_optical")
        yield "/wrist/depth/image_raw", time_s, raw_image(time_s, depth_mm, "16UC1", "wrist_depth_optical")
        if frame not in WRIST_GAP:
            wrist = compressed_image(time_s + 0.02, encoded(picture(episode, 1, frame), "JPEG"), "bgr8; jpeg")
            yield "/wrist/image_raw/compressed", time_s + 0.3, wrist
        turn = make("geometry_msgs/Quaternion", 0, 0, 0.6, 0.8)
        pose = make("geometry_msgs/Pose", make("geometry_msgs/Point", time_s, 0, 0.5), turn)
        yield "/ee_pose", time_s, make("geometry_msgs/PoseStamped", header(time_s), pose)
    for tick in range(LENGTH * 5):
        time_s = tick / 50
        arm = (time_s + 0.002 * (episode % 2), {"shoulder": time_s, "elbow": -time_s})
        gripper = (time_s + 0.001, {"gripper_joint": 0.0 if GRASP <= tick // 5 < RELEASE else 0.04})
        yield from (("/joint_states", at_s, joints(at_s, positions)) for at_s, positions in (arm, gripper))


def write_bag(path, messages, storage="mcap", compression=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = Writer(path, version=9, storage_plugin=StoragePlugin[storage.upper()])
    if compression:
        writer.set_compression(CompressionMode[compression.upper()], CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for topic, time_s, message in sorted(messages, key=lambda each: each[1]):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=STORE)
            writer.write(connections[topic], ns(time_s), STORE.serialize_cdr(message, message.__msgtype__))
    return path


def as_ros1(message):
    """ROS 1's headers have a counter, and CameraInfo's matrices are in capitals."""
    if not hasattr(message, "__msgtype__"):
        return message
    names = [name for name, _ in ROS1_STORE.fielddefs[message.__msgtype__][1]]
    return ROS1_STORE.types[message.__msgtype__](*(as_ros1(getattr(message, name.lower(), 0)) for name in names))


def write_ros1_bag(path, messages, compression=None, closed=True, chunk_bytes=2**20):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer, connections = rosbag1.Writer(path), {}
    writer.chunk_threshold = chunk_bytes
    if compression:
        writer.set_compression(writer.CompressionFormat[compression.upper()])
    writer.open()
    for topic, time_s, message in sorted(messages, key=lambda each: each[1]):
        kind = message.__msgtype__
        if topic not in connections:
            connections[topic] = writer.add_connection(topic, kind, typestore=ROS1_STORE)
        writer.write(connections[topic], ns(time_s), ROS1_STORE.serialize_ros1(as_ros1(message), kind))
    if closed:
        writer.close()
    else:
        writer.bio.close()
    return path
