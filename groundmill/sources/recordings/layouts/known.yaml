# The layouts that are read with no settings; the first that fits is taken. known.py explains the fields.

# tonyzhaozh/act and MarkFzp/mobile-aloha: record_episodes.py, and real_env.py (left arm first; 1 is open).
- format: hdf5-aloha
  family: aloha
  has: [action, observations/qpos]
  layout: {episodes: ["**/*.hdf5", "**/*.h5"], fps: 50}
  gripper_columns: action
  # Its recorder hands RGB to OpenCV's encoder, as RDT's does (data/hdf5_vla_dataset.py).
  swaps_jpeg_colours: true
  family_if_it_drives: [base_action, mobile_aloha]

# Lifelong-Robot-Learning/LIBERO: scripts/create_dataset.py. Its depth is a raw depth buffer, and is left out.
- format: hdf5-libero
  family: libero
  has: [actions, obs/agentview_rgb]
  keys: [actions, obs/*_rgb, obs/*_states]
  layout:
    episodes: ["**/*.hdf5", "**/*.h5"]
    groups: data/demo_*
    instruction: /data/problem_info/language_instruction
    fps: 20
    poses: {arm: {position: obs/ee_pos, axis_angle: obs/ee_ori}}
  gripper_columns: actions
  # As libero/libero/benchmark/__init__.py reads it. OpenVLA's regenerated files state it nowhere else.
  instruction_in_name: '(?:[A-Z_]+_SCENE\d+_|(?=.*_demo$))([^\W_]+(?:_[^\W_]+){2,}?)(?:_demo)?'
  upside_down_unless: [/data/macros_image_convention, opencv]

# ARISE-Initiative/robomimic: docs/datasets/overview.md. robosuite's grippers take -1 as open. RoboCasa adds ep_meta.
- format: hdf5-robomimic
  family: robomimic
  has: [actions, /data/env_args]
  keys: [actions, obs/*_image, obs/*_rgb, obs/robot?_joint_pos, obs/robot?_gripper_qpos, obs/gripper_pos]
  layout:
    episodes: ["**/*.hdf5", "**/*.h5"]
    groups: data/demo_*
    instruction: ep_meta/lang
    fps: /data/env_args/env_kwargs/control_freq
    poses:
      robot0: {position: obs/robot0_eef_pos, quaternion_xyzw: obs/robot0_eef_quat}
      robot1: {position: obs/robot1_eef_pos, quaternion_xyzw: obs/robot1_eef_quat}
  gripper_columns: actions
  gripper_indices: {12: [6]}  # RoboCasa: the base and a mode come after it
  other_families:
    isaac_lab: {/data/env_args/env_name: "Isaac*", initial_state/articulation: "*"}

# real-stanford/universal_manipulation_interface: 07_generate_replay_buffer.py. Its cameras are GoPros on the grippers.
- format: zarr-umi
  family: umi
  has: [data/robot0_eef_rot_axis_angle, data/robot0_gripper_width]
  keys: [data/camera*, data/robot?_eef_*, data/robot?_gripper_width]
  layout:
    episodes: [., "**/*.zarr", "**/*.zarr.zip"]
    episode_ends: meta/episode_ends
    fps: 59.94
    poses:
      robot0: {position: data/robot0_eef_pos, axis_angle: data/robot0_eef_rot_axis_angle}
      robot1: {position: data/robot1_eef_pos, axis_angle: data/robot1_eef_rot_axis_angle}
  gripper_columns: robot?_gripper_width
  settings: {moving_cameras: ["camera*"]}

# real-stanford/diffusion_policy: real_data_conversion.py. A real robot's videos lie beside its replay buffer.
- format: zarr-diffusion-policy
  family: diffusion_policy
  has: [data/action]
  layout:
    episodes: [., "**/*.zarr", "**/*.zarr.zip"]
    episode_ends: meta/episode_ends
    cameras:
      camera_0: "**/videos/{index}/0.mp4"
      camera_1: "**/videos/{index}/1.mp4"
      camera_2: "**/videos/{index}/2.mp4"
      camera_3: "**/videos/{index}/3.mp4"
      camera_4: "**/videos/{index}/4.mp4"
    poses: {arm: {position: "data/robot_eef_pose[0:3]", axis_angle: "data/robot_eef_pose[3:6]"}}

# BridgeData V2 as NVIDIA/cosmos ships it. `continuous_gripper_state` lags the command, and has the opposite sense.
- format: video-json
  family: bridge
  has: [texts, action, state, continuous_gripper_state]
  keys: [action, state, continuous_gripper_state]
  layout:
    episodes: "**/annotation/{split}/{episode}.json"
    cameras: {rgb: "**/videos/{split}/{episode}/rgb.mp4"}
    instruction: texts
    poses: {arm: {position: "state[0:3]", roll_pitch_yaw: "state[3:6]"}}
  gripper_columns: action

# DROID as Robert-gyj/Ctrl-World ships it. Only `states` is at the videos' rate.
- format: video-json
  family: droid
  has: [texts, states, video_length]
  keys: [states]
  layout:
    episodes: "**/annotation/{split}/{episode}.json"
    cameras:
      "0": "**/videos/{split}/{episode}/0.mp4"
      "1": "**/videos/{split}/{episode}/1.mp4"
      "2": "**/videos/{split}/{episode}/2.mp4"
    instruction: texts
    poses: {arm: {position: "states[0:3]", roll_pitch_yaw: "states[3:6]"}}
  gripper_columns: states
  settings: {moving_cameras: ["2"]}
