# A question is one of its template's `asks`, then one of the `formats` of its answer's form. Under `plain` are those
# that have only one reasonable form of answer, and so may go without that sentence.
# docs/guides/own-questions.md lists the slots.

# To ask in another convention, evaluation swaps these sentences in stored questions too. So add, but never reword.
formats:
  point:
    - Answer with one point, [[x, y]], in 0-1000 coordinates.
    - Give one point as [[x, y]], scaled to 0-1000.
  box:
    - Answer with one box, [x1, y1, x2, y2], in 0-1000 coordinates.
    - Give one box as [x1, y1, x2, y2], scaled to 0-1000.
  points:
    - Answer with one point for each, [[x1, y1], ...], in 0-1000 coordinates.
    - List one point for each as [[x1, y1], ...], scaled to 0-1000.
    - Answer with one point for each, [[x1, y1], ...], in 0-1000 coordinates, or with [] if there are none.
  spots:
    - Answer with several points, [[x1, y1], ...], in 0-1000 coordinates.
    - List a few points as [[x1, y1], ...], scaled to 0-1000.
  path:
    - Answer with 8 points in order, [[x1, y1], ...], in 0-1000 coordinates.
    - List 8 points from start to end as [[x1, y1], ...], scaled to 0-1000.
  count:
    - Answer with a number.
    - Reply with an integer only.
  yes_no:
    - Answer yes or no.
    - Reply with yes or no.
  point_or_none:
    - Answer with one point, [[x, y]], in 0-1000 coordinates, or with none if there is no such thing.
    - Give one point as [[x, y]], scaled to 0-1000, or say none if it is absent.
  box_or_none:
    - Answer with one box, [x1, y1, x2, y2], in 0-1000 coordinates, or with none if nothing matches.
    - Give one box as [x1, y1, x2, y2], scaled to 0-1000, or say none if nothing matches.
  choice:
    - Answer with the option's letter.
    - Reply with the letter only.
  length:
    - Answer in centimetres.
    - Give a number of centimetres.
  verbatim: [""]

# The pieces of a description. Each list has 1, 2, 3 or 6 entries. Releases of format 1 are audited with the first
# entries of `first side` and `nth side`.
phrases:
  ordinals: [first, second, third, fourth, fifth]
  first side: ["the {side}most {name}", "the {name} nearest the {side} of the picture"]
  nth side: ["the {nth} {name} from the {side}", "the {nth} {name}, counting from the {side} of the picture"]
  first near: ["the {name} nearest to the camera", "the closest {name} to the camera"]
  nth near: ["the {nth} nearest {name} to the camera"]
  first far: ["the {name} furthest from the camera", "the most distant {name}"]
  nth far: ["the {nth} furthest {name} from the camera"]
  largest: ["the {name} that looks largest", "the {name} that takes up the most of the picture"]
  smallest: ["the {name} that looks smallest", "the {name} that takes up the least of the picture"]
  left_of: ["to the left of {reference}", "left of {reference}"]
  right_of: ["to the right of {reference}", "right of {reference}"]
  above: ["higher in the picture than {reference}", "further up the image than {reference}"]
  below: ["lower in the picture than {reference}", "further down the image than {reference}"]
  in_front_of: ["in front of {reference}"]
  behind: ["behind {reference}"]
  between: ["between {reference} and {other}", "in between {reference} and {other}"]
  inside: ["in {reference}", "inside {reference}"]
  closest_to: ["closest to {reference}", "nearest to {reference}"]
  nearer_than: ["closer to the camera than {reference}", "nearer to the camera than {reference}"]
  further_than: ["further from the camera than {reference}", "further away than {reference}"]
  marked: ["the {name} at {box}", "the {name} in the box {box}"]
  part: ["the {part} of {whole}"]
  moved: [the object that the robot has to move, the object that the robot must handle, the thing that this task moves]
  receiver: [what the object is to be put in or on, the thing that the object should end up in or on]
  touched: ["the object that the {toucher} is touching", "the object in contact with the {toucher}"]
  until grasp: [until it grasps the object, up to the moment of the grasp]
  until release: [until it lets go of the object, up to the moment that it releases the object]
  until end: [until the task is done, to the end of the task]

templates:
  category.point: &point
    form: point
    asks:
      - Point to {target}.
      - Where {is} {target}?
      - Locate {target} in the image.
      - Find {target}.
      - Show me {target}.
      - Mark a spot on {target}.
      - Can you point out {target}?
      - I am looking for {target}.
      - Indicate {target}.
      - Put a point on {target}.
  category.box: &box
    form: box
    asks:
      - Draw a box around {target}.
      - Where {is} {target}?
      - Locate {target} in the image.
      - Find {target}.
      - Give the bounding box of {target}.
      - Detect {target}.
      - Can you box {target}?
      - I am looking for {target}.
      - Mark the extent of {target}.
      - Which region shows {target}?
  category.name:
    form: choice
    plain:
      - What is {target}?
      - Name {target}.
      - Which of these is {target}?
      - Identify {target}.
      - What would you call {target}?
  category.choice: &which_box
    form: choice
    plain:
      - Which box shows {target}?
      - Pick the box around {target}.
      - In which of these boxes do you see {target}?
      - Choose the box that marks {target}.
      - Which region holds {target}?
  attribute.choice: *which_box
  function.choice: *which_box
  # These suit any phrase, even one that starts with "where" or "something".
  function.point: &point_to_phrase
    form: point
    asks:
      - Point to {target}.
      - Find {target}.
      - Show me {target}.
      - Locate {target}.
      - Can you point out {target}?
      - I am looking for {target}.
      - Indicate {target}.
      - In this image, find {target}.
  function.box: &box_phrase
    form: box
    asks:
      - Draw a box around {target}.
      - Find {target}.
      - Show me {target}.
      - Locate {target}.
      - Can you mark {target}?
      - I am looking for {target}.
      - Indicate {target}.
      - In this image, find {target}.
  attribute.point: *point_to_phrase
  attribute.box: *box_phrase
  position.point: *point_to_phrase
  position.box: *box_phrase
  relation.point: *point_to_phrase
  relation.box: *box_phrase
  part.point: *point_to_phrase
  part.box: *box_phrase
  contact.point: *point_to_phrase
  contact.box: *box_phrase
  task_role.point:
    form: point
    asks: &role
      - The task is "{task}". Find {target}.
      - 'Instruction: "{task}". Show me {target}.'
      - A robot is told "{task}". Locate {target}.
      - Given the instruction "{task}", indicate {target}.
      - For the task "{task}", identify {target}.
      - 'Task: "{task}". Can you mark {target}?'
  task_role.box: {form: box, asks: *role}
  expression.point:
    form: point
    asks: &described
      - Find what {target} refers to.
      - Locate {target}.
      - Which object matches {target}?
      - 'Ground this description: {target}.'
      - Show me the object meant by {target}.
      - Where is the thing described as {target}?
  expression.box: {form: box, asks: *described}
  expression.box_or_none: {form: box_or_none, asks: *described}
  cross_view.point:
    form: point
    asks: &other_view
      - Two cameras see one scene. Take {target} in the first image, and find it in the second.
      - Look at {target} in the first image. Where is it in the second image?
      - The first image shows {target}. Locate the same object in the second image.
      - Both images show the same scene. In the second, find what matches {target} in the first.
      - Match {target} in the first view to its place in the second view.
      - Which object in the second image is {target} in the first?
  cross_view.box: {form: box, asks: *other_view}
  count.number:
    form: count
    plain:
      - How many {plural_are}?
      - In this image, how many {plural_are}?
      - How many {plural} can you see?
      - Count the {plural}.
      - Tell me how many {plural_are}.
      - Give the number of {plural}.
      - Count any {plural}.
  every_instance.points:
    form: points
    plain:
      - Point to every {name}.
      - Point to all {plural}.
      - Put a point on each {name}.
      - Point out any {plural}, missing none.
    asks:
      - Mark each {name} that you can see.
      - Find all {plural}.
      - Locate every {name}.
      - Show me any {plural}.
  existence.yes_no: &is_there
    form: yes_no
    asks:
      - "{is} there {a_name} in the image?"
      - Can you see {a_name}?
      - Does this picture show {a_name}?
      - Do you see {a_name} here?
      - Does the scene contain {a_name}?
      - "{is} there {a_name} anywhere in view?"
      - Can you find {a_name} in this picture?
      - Check whether there {is} {a_name}.
  existence.point_or_none: &if_there
    form: point_or_none
    asks:
      - Point to {target}.
      - Find {target}.
      - Locate {target} in the image.
      - Look for {a_name}.
      - Where {is} {target}?
      - If you can see {a_name}, show me where.
  attribute_existence.yes_no: *is_there
  attribute_existence.point_or_none: *if_there
  spatial_yes_no.yes_no:
    form: yes_no
    asks:
      - "{is} {target} {where}?"
      - In this image, {is} {target} {where}?
      - As the camera sees it, {is} {target} {where}?
      - Is it true that {target} {is} {where}?
      - Would you say that {target} {is} {where}?
      - Check whether {target} {is} {where}.
  free_space.point:
    form: point
    asks:
      - Point to free space on the surface {where}.
      - Find an empty spot on the surface just {where}.
      - Where is the surface clear {where}?
      - Mark a vacant spot close by, {where}.
      - Show me an unoccupied patch of the surface {where}.
      - Locate a spot {where} that has nothing on it.
  placement_3d.point:
    form: point
    asks:
      - Where could {target} be set down {where} without touching anything?
      - Find a spot {where} with room for {target}.
      - Move {target} to a spot {where}, clear of everything else. Where should the centre go?
      - Point to a place {where} where {target} would fit.
      - I want to put {target} down {where}. Show me a spot with enough room.
      - Choose a clear spot {where} on which to set {target}.
  placement_3d.fits:
    form: yes_no
    asks:
      - Would {target} fit just {where}?
      - Is there room for {target} directly {where}?
      - Could {target} be set down just {where} without touching anything?
      - Is the space immediately {where} large enough for {target}?
      - Can I put {target} down just {where} without moving anything else?
      - Check whether {target} would fit just {where}.
  destination.point:
    form: point
    asks:
      - The task is "{task}". Where should the object end up?
      - 'Instruction: "{task}". Point to the spot where the object is to be put down.'
      - A robot is told "{task}". Where should it set the object down?
      - Given the instruction "{task}", mark the object's final place.
      - For the task "{task}", show the spot to place the object.
      - 'Task: "{task}". Where will the object be once it is done?'
  contact.where:
    form: point
    asks:
      - Where does the {toucher} touch the object?
      - Point to the spot where the {toucher} meets the object.
      - Mark the contact between the {toucher} and the object.
      - Which spot on the object is the {toucher} in contact with?
      - Locate the point of contact of the {toucher}.
      - Show me where on the object the {toucher} is.
  trajectory.points:
    form: path
    asks:
      - The task is "{task}". Trace the path of the {gripper} from now {until}.
      - 'Instruction: "{task}". How will the {gripper} move in this image, {until}?'
      - A robot is told "{task}". Predict the trajectory of its {gripper} {until}.
      - Given the instruction "{task}", plan the {gripper}'s route from where it is {until}.
      - For the task "{task}", show where the {gripper} goes next, {until}.
      - 'Task: "{task}". Give waypoints for the {gripper}, from here {until}.'
  trajectory.carried:
    form: path
    asks:
      - The task is "{task}". Trace the path of the carried object's centre, from now until it is put down.
      - 'Instruction: "{task}". How will the centre of the held object move in this image, until it is released?'
      - A robot is told "{task}". Predict the trajectory of the centre of the object that it holds, until it lets go.
      - Given the instruction "{task}", plan the route of the held object's centre, from here to where it is put down.
      - For the task "{task}", show where the centre of the carried object goes next, until it is released.
      - 'Task: "{task}". Give waypoints for the centre of the object in the gripper, from here until it is put down.'
  held_object.point_or_none:
    form: point_or_none
    asks:
      - Point to the object that the robot is holding.
      - Find the object in the robot's grasp.
      - If the robot is holding something, show me where.
      - Locate whatever the robot is carrying.
      - Is the robot gripping anything? Mark it.
  held_object.choice:
    form: choice
    plain:
      - What is the robot holding?
      - What is in the robot's grasp?
      - Which of these is the robot carrying?
      - Say what the robot has hold of.
  gripper_state.yes_no:
    form: yes_no
    plain:
      - Is the gripper open?
      - Is the robot's gripper open, rather than closed or gripping something?
      - Does the robot have its gripper open?
      - Look at the robot's fingers. Is the gripper open?
  next_grasp.point:
    form: point
    asks: &next_grasp
      - The task is "{task}". Find the object that the robot should grasp next.
      - 'Instruction: "{task}". What should the robot pick up now?'
      - A robot is told "{task}". Show me what it still has to grasp.
      - 'Task: "{task}". Locate the next object to take hold of.'
      - To "{task}", which object must the robot grasp next?
  next_grasp.box: {form: box, asks: *next_grasp}
  next_grasp.point_or_none: {form: point_or_none, asks: *next_grasp}
  goal.yes_no:
    form: yes_no
    plain:
      - The task is "{task}". Has it been done?
      - 'Instruction: "{task}". Has the robot carried it out yet?'
      - A robot was told "{task}". Does the image show that goal reached?
      - 'Task: "{task}". Is it complete?'
      - Has the robot finished the task "{task}"?
  tracking.point:
    form: point
    asks: &later
      - The second image was taken after the first. Take {target} in the first, and find it in the second.
      - Look at {target} in the first image. Where is it later, in the second image?
      - Track {target} from the first frame to the second.
      - These are two frames of one video. In the second, locate {target} in the first.
      - The first frame shows {target}. Where has it got to in the second?
  tracking.box: {form: box, asks: *later}
  movement.point:
    form: point
    asks: &what_moved
      - Apart from the robot, which object has moved between the two images? Show it in the second.
      - Compare the two frames. In the second, find the object that the robot has moved.
      - In the second image, locate the object that is no longer where it was in the first. Ignore the robot.
      - What has the robot moved since the first image? Mark it in the second.
  movement.box: {form: box, asks: *what_moved}
  movement.point_or_none: {form: point_or_none, asks: *what_moved}
  order.yes_no:
    form: yes_no
    plain:
      - The task is "{task}". Was the first image taken before the second?
      - These two frames show a robot that was told "{task}". Are they in the right order?
      - 'Instruction: "{task}". Does the second image come later than the first?'
      - 'Task: "{task}". Is the first frame the earlier one?'
  order.choice:
    form: choice
    plain:
      - The task is "{task}". Which image was taken earlier?
      - These two frames show a robot that was told "{task}". Which happened before the other?
      - 'Instruction: "{task}". Which image shows the earlier moment?'
      - 'Task: "{task}". Pick the earlier frame.'
  vqa.text: {form: verbatim, asks: ["{said}"]}
