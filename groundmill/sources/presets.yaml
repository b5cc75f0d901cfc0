# Facts about dataset families. presets.py explains the fields, and docs/reference/formats.md how one is chosen.
# Each source is a GitHub repository and a path in it. A fact that none of them settles is left out.

# ---- Robots, in any format

# An SO arm on a wheeled base, which carries the front camera too.
lekiwi:
  robot: lekiwi
  moving_cameras: [front, wrist]
  grippers: [{column: action, indices: [5]}]
  high_means_open: true
  polarity_columns: &joints ['action*', observation.state]
  min_travel: 3.0
  met_real_data: false
  source:
    - huggingface/lerobot src/lerobot/robots/lekiwi/config_lekiwi.py
    - &so101 SamueleSandrini/record-test meta/info.json

so-100:
  robot: '(?<![a-z])so[-_ ]?(10[01]|follower)'
  grippers: [{column: action, indices: [5]}, {column: action, indices: [11]}]
  high_means_open: true
  polarity_columns: *joints
  min_travel: 3.0
  met_real_data: true
  source:
    - *so101
    - WangzyNicole/Bimanual-Cloth-Manipulation dataset/meta/info.json

koch:
  robot: koch
  grippers: [{column: action, indices: [5]}]
  high_means_open: true
  polarity_columns: *joints
  min_travel: 3.0
  met_real_data: false
  source:
    - huggingface/lerobot src/lerobot/robots/koch_follower/koch_follower.py
    - &koch huggingface/lerobot src/lerobot/teleoperators/koch_leader/config_koch_leader.py

# The polarity is inferred: the leader's gripper springs open to 60 of 100, as Koch's does.
omx:
  robot: omx_follower
  high_means_open: true
  polarity_columns: *joints
  min_travel: 3.0
  met_real_data: false
  source:
    - huggingface/lerobot src/lerobot/teleoperators/omx_leader/config_omx_leader.py

# These two are zeroed with the gripper closed, and open to negative degrees. Other recorders count otherwise.
openarm:
  robot: 'openarms?_follower'
  high_means_open: false
  polarity_columns: *joints
  min_travel: 3.0
  met_real_data: false
  source:
    - huggingface/lerobot src/lerobot/robots/openarm_follower/config_openarm_follower.py

rebot:
  robot: rebot_b601_follower
  high_means_open: false
  polarity_columns: *joints
  min_travel: 10.0
  met_real_data: false
  source:
    - huggingface/lerobot src/lerobot/robots/rebot_b601_follower/motor_family.py

mobile-aloha:
  family: 'aloha.?mobile|mobile.?aloha'
  robot: 'aloha.?mobile|mobile.?aloha'
  fps: 50
  moving_cameras: ['*']
  grippers: [{arm: left, column: action, indices: [6]}, {arm: right, column: action, indices: [13]}]
  high_means_open: true
  polarity_columns: [observation.state, observations/qpos]
  met_real_data: false
  source:
    - &aloha MarkFzp/mobile-aloha aloha_scripts/real_env.py
    - &openpi Physical-Intelligence/openpi docs/norm_stats.md
    - tensorflow/datasets docs/catalog/aloha_mobile.md

aloha:
  family: aloha
  robot: aloha
  fps: 50
  moving_cameras: ['*wrist*']
  grippers: [{arm: left, column: action, indices: [6]}, {arm: right, column: action, indices: [13]}]
  high_means_open: true
  polarity_columns: [observation.state, observations/qpos]
  met_real_data: false
  source:
    - *aloha
    - *openpi

# The polarity is inferred: both grippers read 1 while they hold tools.
agibot:
  robot: 'a2d|agibot'
  high_means_open: false
  polarity_columns: ['action*']
  wrist_to_fingers_m: [0, 0, 0.23]
  met_real_data: true
  source:
    - sii-research/tau-0-vla example_data/meta/info.json
    - AgibotTech/Genie-Envisioner utils/get_traj_maps.py

unitree-inspire:
  robot: inspire
  high_means_open: true
  polarity_columns: *joints
  min_travel: 0.15
  met_real_data: true
  source:
    - &unitree unitreerobotics/unitree_lerobot unitree_lerobot/utils/constants.py
    - YifanTian07/G1-policy-train meta/info.json

# The hands are mirrored: from zero, left fingers bend to negative angles and right ones to positive.
unitree-dex3:
  robot: dex.?3
  high_means_open: {left: true, right: false}
  polarity_columns: *joints
  met_real_data: false
  source:
    - *unitree
    - janhq/robotics-models unitree/g1/dex3/desc/dex3_1_l_urdf_config.md
    - janhq/robotics-models unitree/g1/dex3/desc/dex3_1_r_urdf_config.md

unitree-brainco:
  robot: brainco
  high_means_open: false
  polarity_columns: *joints
  met_real_data: false
  source:
    - *unitree
    - unitreerobotics/xr_teleoperate teleop/robot_control/robot_hand_brainco.py

unitree-z1:
  robot: unitree.?z1
  grippers: [{column: action, indices: [6]}, {column: action, indices: [13]}]
  met_real_data: false
  source:
    - *unitree

gr00t-gr1:
  robot: 'gr-?1(?!\d)'
  high_means_open: false
  polarity_columns: *joints
  met_real_data: true
  source:
    - NVIDIA/GR00T-Dreams demo_data/robot_sim.PickNPlace/meta/info.json

# Exports that keep DROID's own column names keep its polarity too.
droid:
  family: '^(droid|r2d2)'  # version 1.0.0 calls itself r2d2_faceblur
  robot: 'panda|franka|droid'
  column: '(?=.*cartesian_position).*gripper_position'
  fps: 15
  grippers: [{column: action_dict/gripper_position}]
  high_means_open: false
  polarity_columns: ['*gripper_position', states]
  poses: {arm: {column: observation/cartesian_position, rotation: euler_xyz}}
  met_real_data: true
  source:
    - Physical-Intelligence/openpi src/openpi/training/droid_rlds_dataset.py
    - *openpi
    - droid-dataset/droid droid/misc/transformations.py
    - &rates huggingface/lerobot lerobot/common/datasets/push_dataset_to_hub/openx/configs.yaml

# ---- Datasets, as they were published

# The project's own release has one `action`; the Open X-Embodiment copy splits it up.
bridge:
  family: '^bridge(_dataset|_orig|_oxe|_data_v2|_v2)?$'
  fps: 5
  grippers: [{column: action, indices: [6]}, {column: action/open_gripper}]
  high_means_open: true
  picture_lag_frames: 1
  poses: {arm: {column: observation/state, rotation: euler_xyz}}
  met_real_data: true
  source:
    - &configs openvla/openvla prismatic/vla/datasets/rlds/oxe/configs.py
    - &transforms openvla/openvla prismatic/vla/datasets/rlds/oxe/transforms.py
    - *rates
    - yanlai00/bridge_data_robot_infra issues/1

libero:
  family: '^liber_?o'  # TFDS turns the class name LIBERO10 into liber_o10
  fps: 20
  moving_cameras: ['*eye_in_hand*', wrist_image]
  grippers: [{column: actions, indices: [6]}, {column: action, indices: [6]}]
  high_means_open: false
  met_real_data: false
  source:
    - Tavish9/any4lerobot libero2lerobot/libero_utils/libero_utils.py
    - Physical-Intelligence/openpi examples/libero/convert_libero_data_to_lerobot.py

robomimic:
  family: '^robomimic'
  fps: 20
  grippers: [{arm: robot0, column: action, indices: [6]}, {arm: robot1, column: action, indices: [13]}]
  high_means_open: false
  polarity_columns: [actions]
  met_real_data: false
  source:
    - ARISE-Initiative/robosuite robosuite/models/grippers/panda_gripper.py
    - tensorflow/datasets tensorflow_datasets/robomimic/dataset_utils.py
    - robocasa/robocasa robocasa/utils/lerobot_utils.py

isaac-lab:
  family: '^isaac_?lab'
  high_means_open: true
  polarity_columns: [actions]
  met_real_data: false
  source:
    - isaac-sim/IsaacLab source/isaaclab/isaaclab/envs/mdp/actions/binary_joint_actions.py

umi:
  family: '^umi$'
  moving_cameras: ['*camera*_rgb']
  high_means_open: true
  polarity_columns: ['robot?_gripper_width']
  met_real_data: false
  source:
    - real-stanford/universal_manipulation_interface scripts_slam_pipeline/07_generate_replay_buffer.py

# Its tasks differ: Push-T has no gripper, so none is assumed or ruled out.
diffusion-policy:
  family: '^diffusion_policy$'
  met_real_data: false
  source:
    - real-stanford/diffusion_policy diffusion_policy/dataset/pusht_image_dataset.py

# ---- Open X-Embodiment. Polarity is that of the stored values, before any loader inverts them.

rt-1:
  family: '^fractal20220817'
  fps: 3
  cameras: [image]
  instruction_key: observation/natural_language_instruction
  grippers: [{column: action/gripper_closedness_action, relative: true}]
  high_means_open: false
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates
    - tensorflow/datasets docs/catalog/fractal20220817_data.md

kuka:
  family: '^kuka$'
  fps: 10
  cameras: [image]
  moving_cameras: []
  instruction_key: observation/natural_language_instruction
  grippers: [{column: action/gripper_closedness_action, relative: true}]
  high_means_open: false
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

# The sources disagree on the command's polarity, so this takes the measured width.
taco-play:
  family: '^taco_play'
  fps: 15
  cameras: [rgb_static, rgb_gripper]
  moving_cameras: [rgb_gripper]
  instruction_key: observation/natural_language_instruction
  grippers: [{column: observation/robot_obs, indices: [6]}]
  high_means_open: true
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates
    - tensorflow/datasets docs/catalog/taco_play.md

jaco-play:
  family: '^jaco_play'
  fps: 10
  cameras: [image, image_wrist]
  moving_cameras: [image_wrist]
  instruction_key: observation/natural_language_instruction
  grippers: [{column: action/gripper_closedness_action, relative: true}]
  high_means_open: false
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

cable-routing:
  family: '^berkeley_cable_routing'
  fps: 10
  cameras: [image, top_image, wrist45_image, wrist225_image]
  moving_cameras: [wrist45_image, wrist225_image]
  instruction_key: observation/natural_language_instruction
  grippers: []
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

roboturk:
  family: '^roboturk'
  fps: 10
  cameras: [front_rgb]
  moving_cameras: []
  instruction_key: observation/natural_language_instruction
  grippers: [{column: action/gripper_closedness_action}]
  high_means_open: false
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

nyu-door:
  family: '^nyu_door_opening'
  fps: 3
  cameras: [image]
  moving_cameras: [image]
  instruction_key: observation/natural_language_instruction
  grippers: [{column: action/gripper_closedness_action, relative: true}]
  high_means_open: false
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

viola:
  family: '^viola$'
  fps: 20
  cameras: [agentview_rgb, eye_in_hand_rgb]
  moving_cameras: [eye_in_hand_rgb]
  instruction_key: observation/natural_language_instruction
  grippers: [{column: action/gripper_closedness_action}]
  high_means_open: false
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

autolab-ur5:
  family: '^berkeley_autolab_ur5'
  fps: 5
  cameras: [image, hand_image]
  moving_cameras: [hand_image]
  bgr_cameras: [hand_image]
  instruction_key: observation/natural_language_instruction
  grippers: [{column: action/gripper_closedness_action, relative: true}]
  high_means_open: false
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates
    - &colours kpertsch/rlds_dataset_mod prepare_open_x.sh
    - tensorflow/datasets docs/catalog/berkeley_autolab_ur5.md

toto:
  family: '^toto$'
  fps: 30
  cameras: [image]
  moving_cameras: []
  instruction_key: observation/natural_language_instruction
  grippers: [{column: action/open_gripper}]
  high_means_open: true
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

language-table:
  family: '^language_table'
  fps: 10
  cameras: [rgb]
  moving_cameras: []
  instruction_key: observation/instruction
  grippers: []
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

columbia-pusht:
  family: '^columbia_cairlab_pusht'
  fps: 10
  cameras: [image, wrist_image]
  moving_cameras: [wrist_image]
  instruction_key: observation/natural_language_instruction
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

nyu-rot:
  family: '^nyu_rot_'
  fps: 3
  cameras: [image]
  moving_cameras: []
  instruction_key: language_instruction
  grippers: [{column: action, indices: [6]}]
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

hydra:
  family: '^stanford_hydra'
  fps: 10
  cameras: [image, wrist_image]
  moving_cameras: [wrist_image]
  bgr_cameras: [image, wrist_image]
  instruction_key: language_instruction
  grippers: [{column: action, indices: [6]}]
  high_means_open: false
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates
    - *colours

austin-buds:
  family: '^austin_buds'
  fps: 20
  cameras: [image, wrist_image]
  moving_cameras: [wrist_image]
  instruction_key: language_instruction
  grippers: [{column: action, indices: [6]}]
  high_means_open: false
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

austin-sailor:
  family: '^austin_sailor'
  fps: 20
  cameras: [image, wrist_image]
  moving_cameras: [wrist_image]
  instruction_key: language_instruction
  grippers: [{column: action, indices: [6]}]
  high_means_open: false
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

austin-sirius:
  family: '^austin_sirius'
  fps: 20
  cameras: [image, wrist_image]
  moving_cameras: [wrist_image]
  instruction_key: language_instruction
  grippers: [{column: action, indices: [6]}]
  high_means_open: false
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

nyu-franka-play:
  family: '^nyu_franka_play'
  fps: 3
  cameras: [image, image_additional_view]
  moving_cameras: []
  instruction_key: language_instruction
  grippers: [{column: action, indices: [13]}]
  high_means_open: true
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates
    - tensorflow/datasets docs/catalog/nyu_franka_play_dataset_converted_externally_to_rlds.md

maniskill:
  family: '^maniskill_dataset'
  fps: 20
  cameras: [image, wrist_image]
  moving_cameras: [wrist_image]
  instruction_key: language_instruction
  grippers: [{column: action, indices: [6]}]
  high_means_open: true
  poses: {arm: {column: observation/tcp_pose, rotation: quaternion_wxyz}}
  wrist_to_fingers_m: [0, 0, 0]  # the tool centre point is between the fingers
  geometry:
    image:
      depth: {column: observation/depth, units_per_m: 1024}
      intrinsics: observation/main_camera_intrinsic_cv
      world_to_camera: observation/main_camera_extrinsic_cv
    wrist_image:
      depth: {column: observation/wrist_depth, units_per_m: 1024}
      intrinsics: observation/wrist_camera_intrinsic_cv
      world_to_camera: observation/wrist_camera_extrinsic_cv
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates
    - tensorflow/datasets docs/catalog/maniskill_dataset_converted_externally_to_rlds.md

furniture-bench:
  family: '^furniture_bench'
  fps: 10
  cameras: [image, wrist_image]
  moving_cameras: [wrist_image]
  instruction_key: language_instruction
  grippers: [{column: action, indices: [7]}]
  high_means_open: false
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

cmu-franka-exploration:
  family: '^cmu_franka_exploration'
  fps: 10
  cameras: [highres_image]
  moving_cameras: []
  instruction_key: language_instruction
  grippers: [{column: action, indices: [6]}]
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

ucsd-kitchen:
  family: '^ucsd_kitchen'
  fps: 2
  cameras: [image]
  moving_cameras: []
  instruction_key: language_instruction
  grippers: [{column: action, indices: [6]}]
  high_means_open: true
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates
    - tensorflow/datasets docs/catalog/ucsd_kitchen_dataset_converted_externally_to_rlds.md

ucsd-pick-and-place:
  family: '^ucsd_pick_and_place'
  fps: 3
  cameras: [image]
  moving_cameras: []
  instruction_key: language_instruction
  grippers: [{column: action, indices: [3]}]
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

bc-z:
  family: '^bc_z'
  fps: 10
  cameras: [image]
  instruction_key: observation/natural_language_instruction
  grippers: [{column: action/future/target_close}]
  high_means_open: false
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

tokyo-pr2:
  family: '^utokyo_pr2_'
  fps: 10
  cameras: [image]
  instruction_key: language_instruction
  grippers: [{column: action, indices: [6]}]
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

tokyo-xarm:
  family: '^utokyo_xarm_pick_and_place'
  fps: 10
  cameras: [image, image2, hand_image]
  moving_cameras: [hand_image]
  instruction_key: language_instruction
  grippers: [{column: action, indices: [6]}]
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

robonet:
  family: '^robo_net'
  fps: 1
  moving_cameras: []
  instruction_key: language_instruction
  grippers: [{column: action, indices: [4]}]
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

berkeley-mvp:
  family: '^berkeley_mvp'
  fps: 5
  cameras: [hand_image]
  moving_cameras: [hand_image]
  instruction_key: language_instruction
  grippers: [{column: action, indices: [7]}]
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

berkeley-rpt:
  family: '^berkeley_rpt'
  fps: 30
  cameras: [hand_image]
  moving_cameras: [hand_image]
  instruction_key: language_instruction
  grippers: [{column: action, indices: [7]}]
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

kaist-nonprehensile:
  family: '^kaist_nonprehensile'
  fps: 10
  cameras: [image]
  moving_cameras: []
  instruction_key: language_instruction
  grippers: []
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

dlr-edan:
  family: '^dlr_edan'
  fps: 5
  cameras: [image]
  instruction_key: language_instruction
  grippers: [{column: action, indices: [6]}]
  high_means_open: false
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

iamlab-pickup-insert:
  family: '^iamlab_cmu_pickup_insert'
  fps: 20
  cameras: [image, wrist_image]
  moving_cameras: [wrist_image]
  instruction_key: language_instruction
  grippers: [{column: action, indices: [7]}]
  high_means_open: true
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

d3fields:
  family: '^uiuc_d3field'
  fps: 1
  moving_cameras: []
  instruction_key: language_instruction
  grippers: []
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

mutex:
  family: '^utaustin_mutex'
  fps: 20
  cameras: [image, wrist_image]
  moving_cameras: [wrist_image]
  bgr_cameras: [image, wrist_image]
  instruction_key: language_instruction
  grippers: [{column: action, indices: [6]}]
  high_means_open: false
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates
    - *colours

# No gripper command was stored.
fanuc:
  family: '^berkeley_fanuc'
  fps: 10
  cameras: [image, wrist_image]
  moving_cameras: [wrist_image]
  bgr_cameras: [image, wrist_image]
  instruction_key: language_instruction
  grippers: [{column: observation/state, indices: [6]}]
  high_means_open: false
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates
    - *colours

cmu-stretch:
  family: '^cmu_stretch'
  fps: 10
  cameras: [image]
  instruction_key: language_instruction
  grippers: [{column: action, indices: [6]}]
  high_means_open: true
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

gnm-recon:
  family: '^berkeley_gnm_recon'
  fps: 3
  cameras: [image]
  moving_cameras: [image]
  instruction_key: language_instruction
  grippers: []
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

gnm-cory-hall:
  family: '^berkeley_gnm_cory_hall'
  fps: 5
  cameras: [image]
  moving_cameras: [image]
  instruction_key: language_instruction
  grippers: []
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

gnm-sacson:
  family: '^berkeley_gnm_sac_son'
  fps: 10
  cameras: [image]
  moving_cameras: [image]
  instruction_key: language_instruction
  grippers: []
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

fmb:
  family: '^fmb(_|$)'
  fps: 10
  cameras: [image_side_1, image_side_2, image_wrist_1, image_wrist_2]
  moving_cameras: [image_wrist_1, image_wrist_2]
  bgr_cameras: [image_side_1, image_side_2, image_wrist_1, image_wrist_2]
  instruction_key: language_instruction
  grippers: [{column: action, indices: [6]}]
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates
    - rail-berkeley/fmb robot_infra/camera/rs_capture.py

dobbe:
  family: '^dobbe'
  fps: 3.75
  cameras: [wrist_image]
  moving_cameras: [wrist_image]
  instruction_key: language_instruction
  grippers: [{column: action, indices: [6]}]
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates

roboset:
  family: '^robo_?set'
  fps: 5
  moving_cameras: [image_wrist]
  instruction_key: language_instruction
  grippers: [{column: action, indices: [7]}]
  high_means_open: false
  met_real_data: false
  source:
    - *configs
    - *transforms
    - *rates
