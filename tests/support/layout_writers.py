"""Writes HDF5, Zarr and in-house recordings, with images that say which episode, camera and frame they are."""

import io
import json
import shutil

import h5py
import numpy as np
from PIL import Image

from tests.support.lerobot_writer import picture, write_video

LENGTH, GRASP, RELEASE = 20, 6, 14
IS_OPEN = ((np.arange(LENGTH) < GRASP) | (np.arange(LENGTH) >= RELEASE)).astype(float)
QUARTER_TURN_XYZW = [0, 0, np.sqrt(0.5), np.sqrt(0.5)]  # about z


def frames(episode, camera=0):
    return np.stack([np.asarray(picture(episode, camera, frame)) for frame in range(LENGTH)])


def encoded(pixels, kind="JPEG"):
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, kind)
    return content.getvalue()


def actions(width=7, gripper=IS_OPEN):
    table = np.zeros((LENGTH, width))
    table[:, 0], table[:, -1] = np.linspace(0, 1, LENGTH), gripper
    return table


def each_frame(values):
    return np.tile(np.asarray(values, float), (LENGTH, 1))


def write_hdf5(path, arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "a") as file:
        for key, value in arrays.items():
            group, is_attribute, name = key.partition("@")
            if is_attribute:
                file.require_group(group or "/").attrs[name] = value
            else:
                file[key] = value
    return path


def write_aloha(path, episode, storage="raw", cameras=("cam_high", "cam_left_wrist")):
    arrays = {"action": actions(14), "observations/qpos": actions(14), "@sim": False}
    for number, camera in enumerate(cameras):
        pixels = frames(episode, number)
        if storage == "padded":  # as OpenCV writes RGB that it takes for BGR
            buffers = [encoded(frame[..., ::-1]) for frame in pixels]
            size = max(map(len, buffers)) + 9
            pixels = np.stack([np.frombuffer(each.ljust(size, b"\0"), np.uint8) for each in buffers])
            arrays["compress_len"] = np.tile([len(each) for each in buffers], (len(cameras), 1))
        elif storage == "strings":
            pixels = np.array([encoded(frame) for frame in pixels])
        arrays[f"observations/images/{camera}"] = pixels
    return write_hdf5(path, arrays)


def write_demos(path, numbers, *, libero):
    arrays = {"data@env_args": json.dumps({"env_kwargs": {"control_freq": 25}})}
    if libero:
        arrays["data@problem_info"] = json.dumps({"language_instruction": "put the bowl on the plate"})
        arrays["data@macros_image_convention"] = "opengl"
    for number in numbers:
        demo = {"actions": actions(gripper=1 - 2 * IS_OPEN), "rewards": np.zeros(LENGTH)}
        if libero:
            demo["obs/agentview_rgb"] = frames(number)[:, ::-1]
            demo |= {"obs/ee_pos": each_frame([1, 2, 3]), "obs/ee_ori": each_frame([0, 0, np.pi / 2])}
        else:
            demo |= {"obs/agentview_image": frames(number), "next_obs/agentview_image": frames(15)}
            demo |= {"obs/robot0_eef_pos": each_frame([1, 2, 3]), "obs/robot0_eef_quat": each_frame(QUARTER_TURN_XYZW)}
        arrays |= {f"data/demo_{number}/{key}": value for key, value in demo.items()}
    return write_hdf5(path, arrays)


def write_zarr(path, arrays, version=2, **image_options):
    """`arrays` has a list, with an entry for each episode, under each name."""
    import zarr

    folder = path.with_suffix("") if path.suffix == ".zip" else path
    root = zarr.open_group(folder, mode="w", zarr_format=version)
    for name, parts in arrays.items():
        data = np.concatenate(parts)
        options = {"chunks": (1, *data.shape[1:])} | image_options if data.ndim == 4 else {}
        root.create_array(f"data/{name}", data=data, **options)
    root.create_array("meta/episode_ends", data=np.cumsum([len(part) for part in parts]))
    if folder != path:
        shutil.make_archive(str(folder), "zip", folder)
        shutil.rmtree(folder)
    return path


def write_clip(path, episode, camera=0, length=LENGTH):
    write_video(path, [picture(episode, camera, frame) for frame in range(length)])


def write_text(path, content):
    """With a byte-order mark, as Windows programs write it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8-sig")
