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
  first side: ["the {side}most {name}", "the {name} nearest the {side} of the image"]
  nth side: ["the {nth} {name} from the {side}", "the {nth} {name} from the {side} of the image"]
  first near: ["the {name} nearest to the camera", "the closest {name} to the camera"]
  nth near: ["the {nth} nearest {name} to the camera"]
  first far: ["the {name} furthest from the camera", "the most distant {name}"]
  nth far: ["the {nth} furthest {name} from the camera"]
  largest: ["the largest {name}", "the biggest {name}", "the {name} that looks largest"]
  smallest: ["the smallest {name}", "the smallest {name} in the image", "the {name} that looks smallest"]
  left_of: ["to the left of {reference}", "left of {reference}"]
  right_of: ["to the right of {reference}", "right of {reference}"]
  above: ["higher in the image than {reference}", "higher up in the image than {reference}"]
  below: ["lower in the image than {reference}", "lower down in the image than {reference}"]
  in_front_of: ["in front of {reference}"]
  behind: ["behind {reference}"]
  between: ["between {reference} and {other}"]
  inside: ["in {reference}", "inside {reference}"]
  closest_to: ["closest to {reference}", "nearest to {reference}"]
  nearer_than: ["closer to the camera than {reference}", "nearer to the camera than {reference}"]
  further_than: ["further from the camera than {reference}", "further away than {reference}"]
  marked: ["the {name} at {box}", "the {name} in the box {box}"]
  part: ["the {part} of {whole}"]
  moved: [the object that the robot has to move, the object to move, the object that has to be moved]
  receiver: [what the object goes in or on, the thing that the object should be put in or on]
  touched: ["the object that the {toucher} is touching", "the object in contact with the {toucher}"]
  until grasp: [until it grasps the object, up to the moment of the grasp]
  until release: [until it lets go of the object, up to the moment that it releases the object]
  until end: [until the task is done, to the end of the task]

templates:
  category.point:
    form: point
    plain:
      - Point to {target}.
      - Point at {target}.
      - Can you point out {target}?
      - Put a point on {target}.
      - Please point to {target} in the image.
    asks:
      - Where {is} {target}?
      - Locate {target} in the image.
      - Find {target}.
      - Show me {target}.
      - Mark {target}.
      - I'm looking for {target}.
  category.box:
    form: box
    plain:
      - Draw a box around {target}.
      - Box {target}.
      - Give the bounding box of {target}.
      - Can you put a box around {target}?
      - What is the bounding box of {target}?
    asks:
      - Where {is} {target}?
      - Locate {target} in the image.
      - Find {target}.
      - Detect {target}.
      - I'm looking for {target}.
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
    plain:
      - Point to {target}.
      - Can you point out {target}?
      - Please point out {target}.
      - In this image, point to {target}.
    asks:
      - Find {target}.
      - Show me {target}.
      - Locate {target}.
      - Mark {target}.
      - I'm looking for {target}.
  function.box: &box_phrase
    form: box
    plain:
      - Draw a box around {target}.
      - Box {target}.
      - Give the bounding box of {target}.
      - Can you put a box around {target}?
    asks:
      - Find {target}.
      - Show me {target}.
      - Locate {target}.
      - Mark {target}.
      - I'm looking for {target}.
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
    plain:
      - The task is "{task}". Point to {target}.
      - 'Task: "{task}". Point out {target}.'
    asks: &role
      - The task is "{task}". Find {target}.
      - 'Instruction: "{task}". Show me {target}.'
      - A robot is told "{task}". Locate {target}.
      - Given the instruction "{task}", mark {target}.
  task_role.box:
    form: box
    plain:
      - The task is "{task}". Draw a box around {target}.
      - 'Task: "{task}". Give the bounding box of {target}.'
    asks: *role
  expression.point:
    form: point
    plain: ["Point to {target}.", "Point to what {target} describes."]
    asks: &described
      - Find what {target} refers to.
      - Locate {target}.
      - Which object matches {target}?
      - 'Ground this description: {target}.'
      - Show me the object meant by {target}.
      - Where is the thing described as {target}?
  expression.box:
    form: box
    plain: ["Draw a box around {target}.", "Give the bounding box of {target}."]
    asks: *described
  expression.box_or_none: {form: box_or_none, asks: *described}
  cross_view.point:
    form: point
    plain: ["Look at {target} in the first image. Point to it in the second."]
    asks: &other_view
      - Two cameras see one scene. Take {target} in the first image, and find it in the second.
      - Look at {target} in the first image. Where is it in the second image?
      - The first image shows {target}. Locate the same object in the second image.
      - Both images show the same scene. In the second, find what matches {target} in the first.
      - Match {target} in the first view to its place in the second view.
      - Find {target} of the first image in the second.
  cross_view.box:
    form: box
    plain: ["Look at {target} in the first image. Draw a box around it in the second."]
    asks: *other_view
  count.number:
    form: count
    plain:
      - How many {plural_are}?
      - In this image, how many {plural_are}?
      - How many {plural} can you see?
      - Count the {plural}.
      - Give the number of {plural}.
      - Count the {plural}, if any.
  every_instance.points:
    form: points
    plain:
      - Point to every {name}.
      - Point to all {plural}.
      - Put a point on each {name}.
      - Point out any {plural}.
    asks:
      - Mark each {name}.
      - Find all {plural}.
      - Locate every {name}.
      - Show me any {plural}.
  existence.yes_no: &is_there
    form: yes_no
    plain:
      - "{is} there {a_name} in the image?"
      - "{is} there {a_name}?"
      - Can you see {a_name}?
      - Does this image show {a_name}?
      - Do you see {a_name} here?
      - Does the scene contain {a_name}?
      - "{is} there {a_name} anywhere in view?"
    asks:
      - Check whether there {is} {a_name}.
      - Check for {a_name}.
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
    plain:
      - "{is} {target} {where}?"
      - In this image, {is} {target} {where}?
      - From this view, {is} {target} {where}?
      - Is it true that {target} {is} {where}?
      - Would you say that {target} {is} {where}?
    asks:
      - Check whether {target} {is} {where}.
  depth.nearer:
    form: choice
    plain:
      - Which is closer to the camera?
      - Which of the two objects is nearer to the camera?
      - Pick the object that is closer to the camera.
      - Which object is nearer to the viewer?
  depth.further:
    form: choice
    plain:
      - Which is further from the camera?
      - Which of the two objects is further away?
      - Pick the object that is further from the camera.
      - Which object is further from the viewer?
  depth.nearest:
    form: choice
    plain:
      - Which of these is closest to the camera?
      - Pick the object that is nearest to the camera.
      - Which of these objects is nearest to the viewer?
  depth.furthest:
    form: choice
    plain:
      - Which of these is furthest from the camera?
      - Pick the object that is furthest away.
      - Which of these objects is furthest from the viewer?
  depth.distance:
    form: length
    plain:
      - How many centimetres apart are the centres of {target} and {other}?
      - Estimate the distance in cm from {target} to {other}, centre to centre.
    asks:
      - How far apart are {target} and {other}, centre to centre?
      - How far is the centre of {target} from that of {other}?
      - What is the distance between the centres of {target} and {other}?
  # A bare patch may be too small for any object, so none of these speaks of room.
  free_space.point:
    form: point
    plain:
      - Point to a bare spot on the surface {where}.
      - Point at a spot {where} where the surface is bare.
    asks:
      - Find an uncovered spot of the surface {where}.
      - Where is the surface bare {where}?
      - Mark a bare patch of the surface close by, {where}.
      - Locate a spot on the surface {where} that has nothing on it.
  free_space.points:
    form: spots
    plain:
      - Point to several bare spots on the surface {where}.
      - Put a few points on the bare surface {where}.
    asks:
      - Find several uncovered spots of the surface {where}.
      - Where is the surface bare {where}?
      - Mark out the bare patch of the surface {where}.
      - Locate a few spots on the surface {where} that have nothing on them.
  placement_3d.point:
    form: point
    plain:
      - Point to a spot {where} where {target} would fit.
      - Point to a place {where} with room for {target}.
    asks:
      - Where could {target} be set down {where} without touching anything?
      - Find a spot {where} with room for {target}.
      - Move {target} to a spot {where}, clear of everything else. Where should the centre go?
      - I want to put {target} down {where}. Show me a spot with enough room.
      - Place {target} {where}, clear of everything else.
  placement_3d.fits:
    form: yes_no
    plain:
      - Would {target} fit just {where}?
      - Is there room for {target} directly {where}?
      - Could {target} be set down just {where} without touching anything?
      - Is the space immediately {where} large enough for {target}?
    asks:
      - Check whether {target} would fit just {where}.
  placement_3d.gap_fits:
    form: yes_no
    plain:
      - Would {target} fit in the gap {where}?
      - Is there room for {target} right {where}?
      - Could {target} be set down right {where} without touching anything?
      - Is the gap {where} wide enough for {target}?
    asks:
      - Check whether {target} would fit in the gap {where}.
  destination.point:
    form: point
    plain:
      - 'Instruction: "{task}". Point to where the object should be put down.'
      - 'Task: "{task}". Point to where the object goes.'
    asks:
      - The task is "{task}". Where should the object end up?
      - A robot is told "{task}". Where should it set the object down?
      - Given the instruction "{task}", mark the object's final place.
      - For the task "{task}", show where to place the object.
      - 'Task: "{task}". Where will the object be afterwards?'
  contact.where:
    form: point
    plain:
      - Point to the spot where the {toucher} meets the object.
      - Point to where the {toucher} touches the object.
    asks:
      - Where does the {toucher} touch the object?
      - Mark the contact between the {toucher} and the object.
      - Which spot on the object is the {toucher} in contact with?
      - Find the {toucher}'s point of contact.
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
  next_grasp.point_or_none:  # `none` means that the task is done, though its object is in sight
    form: point_or_none
    asks:
      - The task is "{task}". Find any object that is still waiting to be moved.
      - 'Instruction: "{task}". Is there something that the robot has yet to pick up? Show me.'
      - A robot is told "{task}". Show me any object that it still has to grasp.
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
