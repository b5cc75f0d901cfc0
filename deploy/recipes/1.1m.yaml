description: Adds the robot's task, state and motion, time and its second camera to 0.8m.
extends: 0.8m
target_samples: 1100000
add_families: [task_role, destination, trajectory, cross_view,
  held_object, gripper_state, next_grasp, goal, tracking, movement, order]
