# What groundmill knows about object names. Entries are lower case and singular.

# Other words for the same thing. Labels are stored under the first.
synonyms:
  - [cell phone, phone, mobile phone, smartphone, cellphone, iphone]
  - [remote control, remote]
  - [television, tv]
  - [computer mouse, mouse]
  - [refrigerator, fridge]
  - [sofa, couch]
  - [donut, doughnut]
  - [eggplant, aubergine]
  - [zucchini, courgette]
  - [trash can, garbage can, trash bin, rubbish bin, waste bin, dustbin]
  - [cutting board, chopping board]
  - [faucet, tap]
  - [wrench, spanner]
  - [flashlight, torch]
  - [hair dryer, hair drier]
  - [ball, sports ball]
  - [table, dining table, tabletop]
  - [frying pan, skillet]
  - [robot arm, robotic arm]
  - [robot hand, robotic hand]
  - [tissue, kleenex]

# Each kind lists groups of names that people use for one another: a mug may be called a cup. Names in different
# groups of a kind are different things that a model can still mistake for each other. A name may appear in several.
kinds:
  drinking vessel:
    - [cup, mug, glass, tumbler, teacup, wine glass, beaker]
    - [bottle, flask, thermos, jar, can, tin, canister, tube, shaker, dispenser, spray bottle]
    - [jug, pitcher, kettle, teapot]
    - [vase, flower pot]
    - [bowl]
  dish:
    - [plate, dish, saucer, platter, tray]
    - [bowl, dish, basin, colander, strainer]
    - [pot, pan, saucepan, frying pan, wok]
    - [lid, cap, cover]
    - [frisbee, disc, coaster]
  container:
    - [box, carton, case, crate, package, packet]
    - [basket, bin, bucket, tub, trash can, crate]
    - [bag, handbag, backpack, purse, pouch, packet, suitcase, wallet]
  utensil:
    - [spoon, ladle, scoop, teaspoon]
    - [spatula, turner, scraper]
    - [fork]
    - [knife, blade, cutter, peeler]
    - [whisk]
    - [tongs]
    - [chopstick, stick, straw]
    - [brush, toothbrush, paintbrush, comb]
    - [rolling pin]
  tool:
    - [scissors, shears]
    - [pliers, clamp, clip, tweezers]
    - [hammer, mallet]
    - [screwdriver]
    - [wrench, hex key]
    - [drill, hair dryer]
    - [knife]
    - [flashlight]
    - [screw, bolt, nail, nut, peg]
    - [key]
  stationery:
    - [pen, pencil, marker, crayon, highlighter]
    - [eraser]
    - [stapler]
    - [ruler]
    - [tape, roll, ring]
    - [book, notebook, magazine, folder]
    - [paper, card, envelope, tissue, napkin]
  fruit:
    - [apple]
    - [orange, tangerine, mandarin, clementine, grapefruit]
    - [lemon, lime]
    - [peach, nectarine, apricot, plum]
    - [pear]
    - [mango]
    - [tomato]
    - [strawberry, berry, raspberry, cherry]
    - [grape]
    - [kiwi]
    - [avocado]
    - [pineapple]
    - [watermelon, melon]
    - [banana, plantain]
  vegetable:
    - [carrot]
    - [potato, sweet potato, yam]
    - [onion, garlic]
    - [pepper, bell pepper, chili, chili pepper]
    - [cucumber, zucchini, pickle, gourd]
    - [broccoli, cauliflower]
    - [cabbage, lettuce, salad]
    - [corn]
    - [eggplant]
    - [mushroom]
    - [pumpkin, squash]
    - [radish]
    - [tomato]
  prepared food:
    - [bread, toast, bun, baguette, croissant, roll]
    - [sandwich, burger, hamburger, hot dog]
    - [cake, cupcake, muffin, pie]
    - [donut, bagel]
    - [cookie, biscuit, cracker]
    - [pizza]
    - [sushi]
    - [cheese, butter]
    - [egg]
    - [meat, steak, chicken, sausage, fish]
    - [candy, chocolate]
    - [ice cream]
  textile:
    - [cloth, towel, rag, napkin, fabric, blanket, mat, placemat, paper towel, tissue]
    - [sponge]
    - [pillow, cushion]
  clothing:
    - [shirt, t-shirt, sweater, jacket]
    - [pants, shorts, jeans]
    - [sock]
    - [glove]
    - [hat, cap, helmet]
    - [shoe, sneaker, slipper, boot, sandal]
    - [tie]
    - [glasses, sunglasses, goggles]
    - [umbrella]
  plaything:
    - [block, cube, brick, lego, dice]
    - [ball, tennis ball, baseball, marble, sphere]
    - [teddy bear, stuffed animal, doll, plush, figurine, bear]
    - [duck, bird]
    - [car, truck, bus]
    - [dog]
    - [cat]
  electronics:
    - [cell phone, tablet, remote control, calculator]
    - [laptop, computer, keyboard]
    - [monitor, television, screen, computer]
    - [computer mouse]
    - [camera]
    - [headphones, headset]
    - [speaker]
    - [battery]
    - [charger, adapter, plug]
    - [clock, watch]
    - [lamp, light bulb, candle]
  appliance:
    - [microwave, oven, toaster]
    - [stove, burner, oven]
    - [refrigerator]
    - [dishwasher, washing machine]
    - [blender, coffee maker]
    - [sink, basin]
    - [faucet]
  furniture:
    - [chair, stool, bench, sofa]
    - [drawer, cabinet, cupboard, door]
    - [shelf, rack, stand, holder]
    - [cutting board, board, tray]
    - [handle, knob, lever, button, switch]
  greenery:
    - [plant, potted plant, flower, leaf, flower pot]
  toiletry:
    - [soap]
    - [toothpaste, tube]
    - [toothbrush]

# Words that name a whole kind.
broad:
  food: [fruit, vegetable, prepared food]
  snack: [prepared food]
  fruit: [fruit]
  vegetable: [vegetable]
  container: [container, drinking vessel, dish]
  drink: [drinking vessel]
  utensil: [utensil]
  cutlery: [utensil]
  tool: [tool, utensil]
  clothing: [clothing]
  clothes: [clothing]
  laundry: [clothing, textile]
  appliance: [appliance]
  furniture: [furniture]

# These say nothing about what a thing is.
vague: [object, thing, item, stuff, toy, piece, part, device, machine, shape, circle, square, rectangle, nothing,
  image, picture, photo, logo, label, text, plastic, metal, wood, light, shadow, reflection, background, unknown,
  one, answer]

# Surroundings: never asked about.
background: [table, desk, counter, countertop, surface, floor, wall, ceiling, window, curtain, carpet, room, kitchen,
  bed, toilet, cable, wire, cord, workspace, ground, fence]

robot: [robot, robot arm, robot hand, gripper, arm, manipulator, end effector]
hand: [hand, finger, person, man, woman, human]

# No "a" and no count: "is there any corn?", "are there any scissors?"
mass: [corn, broccoli, cauliflower, lettuce, garlic, bread, toast, sushi, cheese, butter, meat, chicken, candy,
  chocolate, ice cream, paper, tape, fabric, soap, toothpaste, lego, salad, squash, dice]
pairs: [scissors, shears, pliers, tweezers, tongs, pants, shorts, jeans, glasses, sunglasses, goggles, headphones]

# Distinctive things that a detector would not overlook, and that are rarely part of a room's clutter.
# Only these are ever said to be absent.
can_be_absent: [apple, banana, orange, lemon, pear, strawberry, pineapple, carrot, potato, broccoli, corn, eggplant,
  mushroom, cucumber, tomato, pizza, donut, sandwich, sushi, egg, plate, bowl, pot, pan, cup, mug, bottle, can, kettle,
  spoon, fork, knife, spatula, scissors, hammer, screwdriver, toothbrush, sponge, towel, shoe, teddy bear, umbrella]

# The keys below serve questions. They add no name to those that annotation keeps.

# Labels that stand for no name.
placeholders: [unidentified, unknown, unlabeled, unlabelled, unclassified, background, other, others, misc, none, void,
  ignore, dontcare]

# Old releases name this file, so it never changes: a new extract takes a new name.
wordnet: wordnet-3.0-nouns.xz

# The everyday realm of a noun, where WordNet's order of senses suggests another.
realms:
  artifact: [pitcher, speaker, printer, monitor, robot arm, robot hand]
  food: [hot dog]
  plant: [plant]

# Kinds that WordNet misses.
includes:
  fruit: [tomato]

# More names that people use for one another. A kind of something joins its groups: a taxi is in those of "car".
called_alike:
  - [motorcycle, scooter, moped, dirt bike, bike]

# People tell these apart, but not always in a picture. One is never said to be absent beside another.
look_alike:
  - [ski, snowboard]

# Parts and near-certain companions that WordNet misses. The same holds for them.
comes_with:
  cell phone: [screen]

grammar:
  # By label, in lower case and with spaces; with its bracket where that matters.
  spoken:
    tv: TV
  plurals: {person: people, mouse: mice}
