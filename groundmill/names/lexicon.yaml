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
  artifact: [pitcher, speaker, printer, monitor, robot arm, robot hand, gripper, chap, hood, knight, puncher, organizer,
    tumbler, ruler, drone, poster, sponge, charger, mount, stuffed animal, cooler, grinder, mixer, steamer, blade, cube,
    needle, pad, pinwheel, trunk, cigarette, doorknob, handle, socket, wall socket, cistern, knocker, mug, valve, lid,
    tissue, seat, nail, tea bag, headphones, jeans, tweezers, traffic light, brake light, controller]
  food: [hot dog, cake, crumb, whipped cream, nut, almond, chilli pepper, corn cob, gourd]
  animal: [tiger, turtle, duckling, eel, cock, mouse]
  body: [horn, muzzle]
  plant: [plant]
  other: [paper]

# A noun in one of the groups has one everyday sense: its realm's first, or else those, if any, that are a kind of this.
senses: {bag: container, ball: equipment, blade: cutting implement, board: sheet, book: product, cake: baked goods,
  canister: container, carriage: horse-drawn vehicle, chili: hot pepper, chocolate: solid, clip: fastener,
  controller: device, cover: protective covering, cushion: padding, cutter: cutting implement, dial: control,
  display: device, dish: crockery, folder: covering, glove: handwear, hammer: hand tool, hamper: basket,
  helmet: headdress, highlighter: marker, hob: kitchen appliance, marker: writing implement, pastry: baked goods,
  pepper: vegetable, plate: tableware, plug: electrical device, ring: jewelry, scoop: ladle, scooter: wheeled vehicle,
  screen: display, screw: fastener, tablet: computer, television: receiver, tin: container, toilet: plumbing fixture,
  tram: self-propelled vehicle, tub: container, tube: container, van: truck, wire: conductor, cable: conductor,
  bolt: fastener, disc: plate, knob: handle, lever: control}

# Kinds that WordNet misses.
includes:
  fruit: [tomato, pumpkin, coconut, cucumber, eggplant, bell pepper, gourd]
  vegetable: [corn, garlic, ginger, pickle, gourd, avocado, salad]
  food: [egg, sushi, maki, nigiri]
  bird: [chicken, turkey, duck]
  cow: [bull, calf, ox, yak]
  sheep: [lamb, ram]
  horse: [foal, pony]
  cat: [kitten]
  bear: [giant panda, koala, cub]
  fish: [salmon, eel]
  vehicle: [bus, school bus, train, bullet train, tram]
  boat: [ship, raft, yacht, water scooter]
  truck: [fire engine, jeep]
  chair: [highchair, wheelchair, ottoman, footstool]
  table: [desk, counter]
  bed: [crib, mattress, futon]
  sofa: [futon, chaise longue]
  toy: [teddy bear, stuffed animal, doll, lego, ball, frisbee, kite, balloon, puppet, block, marble, figurine]
  utensil: [fork, knife, spoon, chopstick, ladle, tongs, whisk, peeler, scoop]
  dish: [plate, saucer, platter]
  sign: [stop sign, street sign, traffic light, signboard]
  light: [traffic light, brake light, lamp, flashlight, headlight, taillight, streetlight, lantern, light bulb]
  bag: [briefcase, suitcase, pouch]
  underwear: [underpants]
  clothing: [tie, shoe, helmet, glove, belt]
  pet: [dog, cat, rabbit, hamster, parrot, goldfish]
  robot: [robot arm, robot hand, gripper]

# More names that people use for one another. A kind of something joins its groups: a taxi is in those of "car".
called_alike:
  - [motorcycle, scooter, motor scooter, moped, dirt bike, bike]
  - [bicycle, bike, tricycle]
  - [car, van, truck, camper]
  - [train, railcar, caboose, train car, freight car, tram, locomotive]
  - [airplane, jet, glider]
  - [traffic light, stoplight, traffic signal]
  - [stop sign, street sign, road sign]
  - [fire hydrant, fireplug]
  - [racket, tennis racket, paddle]
  - [kite, parasail, parachute]
  - [cart, trolley, wagon, carriage, stroller, wheelbarrow]
  - [table, desk, counter, countertop, worktop]
  - [dresser, chest of drawers, cabinet, wardrobe, locker, bookcase]
  - [stove, stovetop, cooker, hob, hotplate, burner]
  - [rack, dish drainer]
  - [toilet, urinal]
  - [rug, carpet, mat]
  - [blanket, quilt, bedspread]
  - [cloth, tablecloth, dishrag, washcloth, handkerchief, wipe]
  - [tissue, tissue paper, toilet paper, paper towel]
  - [cup, measuring cup, scoop]
  - [jar, tub, pot]
  - [vase, urn, jug, pitcher]
  - [basket, hamper]
  - [bin, box]
  - [trash can, wastebasket, dumpster]
  - [coffee maker, coffee machine]
  - [gourd, squash, pumpkin]
  - [shaker, salt cellar]
  - [pole, post]
  - [charger, power supply, power brick, adapter]
  - [cable, cord, wire]
  - [knob, dial, doorknob, handle]
  - [paddle, oar]
  - [pin, hairpin, barrette]
  - [pajamas, nightshirt]
  - [television, display]
  - [cell phone, telephone, ipod]
  - [headphones, earphone, earbud]
  - [camera, camcorder]
  - [book, booklet, diary, notepad, checkbook, passport]
  - [card, postcard, keycard]
  - [poster, painting, portrait]
  - [money, coin, penny, dollar, banknote]
  - [award, trophy, trophy cup, medal]
  - [glasses, spectacles]
  - [pants, trousers, jeans, shorts, sweatpants, leggings, tights]
  - [jacket, coat, blazer]
  - [sweater, jersey, sweatshirt]
  - [glove, mitten]
  - [scarf, bandanna, neckerchief, shawl, headscarf]
  - [hot dog, sausage]
  - [cake, brownie, pastry]
  - [corn, corn cob, corn on the cob, maize]
  - [sushi, maki, nigiri]
  - [mushroom, toadstool]
  - [potted plant, houseplant, bouquet, flower arrangement]
  - [rat, mouse, hamster]

# People tell these apart, but not always in a picture. One is never said to be absent beside another.
look_alike:
  - [ski, snowboard, water ski, sled]
  - [snowboard, skateboard, surfboard]
  - [skateboard, scooter, roller skate, ice skate]
  - [motorcycle, bicycle, scooter, unicycle, snowmobile]
  - [bus, train, tram, camper]
  - [truck, tractor, bulldozer, forklift]
  - [airplane, helicopter, drone, blimp, space shuttle]
  - [boat, surfboard, buoy]
  - [kite, balloon, flag, banner, windsock, sail]
  - [umbrella, awning, tent]
  - [horse, donkey, domestic ass, mule, zebra]
  - [sheep, goat]
  - [dog, wolf, fox]
  - [deer, elk, gazelle]
  - [bed, sofa, hammock]
  - [bench, table]
  - [plate, bowl]
  - [bowl, cup, pot, pan, bucket, casserole]
  - [cup, jar, vase, pitcher, can]
  - [bottle, vase, jug, pitcher]
  - [pot, kettle, flower pot, vase]
  - [sink, bathtub]
  - [refrigerator, freezer, cooler]
  - [laptop, tablet, monitor, television, notebook]
  - [remote control, joystick, controller]
  - [clock, timer]
  - [tie, scarf]
  - [spoon, spatula]
  - [scissors, pliers, tongs]
  - [baseball bat, stick, club]
  - [orange, lemon, lime]
  - [apple, peach, nectarine]
  - [donut, cake, pastry, bread]
  - [sandwich, bread, burrito, taco]
  - [pizza, pie, quiche, quesadilla]
  - [vase, bouquet, flower arrangement, potted plant]
  - [paper, receipt, calendar, map, newspaper, poster]
  - [sponge, eraser]
  - [washing machine, dryer]
  - [box, tray, holder, organizer]
  - [box, book]
  - [trash can, trash bag]

# Parts and near-certain companions that WordNet misses. The same holds for them.
comes_with:
  person: [hand, finger, arm, leg, foot, head, face, eye, ear, nose, mouth, neck, torso, hair, shirt, pants, shoe]
  animal: [head, eye, ear, nose, mouth, neck, torso, leg, foot, tail, fur]
  car: [tire, license plate, headlight, taillight, brake light, mirror, windshield, steering wheel, door, window, seat]
  truck: [tire, license plate, headlight, taillight, brake light, mirror, windshield, steering wheel, door, window]
  bus: [wheel, tire, license plate, headlight, taillight, mirror, windshield, steering wheel, door, window, seat]
  motorcycle: [tire, license plate, headlight, taillight, mirror, handlebar, seat, engine]
  bicycle: [tire, saddle, seat, reflector]
  train: [wheel, window, door, headlight]
  airplane: [wheel, wing, window, engine, tail]
  cell phone: [screen, button, camera]
  laptop: [screen, keyboard, key, webcam]
  television: [screen]
  remote control: [button]
  bottle: [cap, lid, label]
  jar: [lid, label]
  cup: [handle]
  pot: [handle]
  pan: [handle]
  knife: [handle, blade]
  bag: [handle, strap, zipper]
  door: [handle, knob]
  cabinet: [door, drawer, handle, knob]
  refrigerator: [door, handle]
  oven: [door, handle, knob, stove]
  microwave: [door, button, clock]
  stove: [knob, burner]
  sink: [faucet]
  toilet: [lid, seat, bowl]
  bed: [mattress, pillow, blanket, headboard]
  sofa: [cushion]
  candle: [candlestick, candle holder]
  lamp: [lampshade, light bulb]
  potted plant: [flower pot, pot, leaf]
  book: [paper]
  pizza: [cheese]
  sandwich: [bread]
  hot dog: [bun]
  robot: [gripper, arm, hand]

grammar:
  # By label, in lower case and with spaces; with its bracket where that matters.
  spoken: {
    tv: TV, tvmonitor: TV screen, pottedplant: potted plant, diningtable: dining table, aeroplane: airplane,
    hair drier: hair dryer, cellular telephone: cell phone, television set: TV, laptop computer: laptop,
    automatic washer: washing machine, army tank: tank, baby buggy: stroller, baguet: baguette, barrow: wheelbarrow,
    bass horn: tuba, beachball: beach ball, bean curd: tofu, birdfeeder: bird feeder, bow-tie: bow tie,
    bread-bin: bread bin, brassiere: bra, broach: brooch, cabin car: caboose, cantaloup: cantaloupe, chap: chaps,
    cincture: waistband, cleansing agent: cleanser, coatrack: coat rack, cock: rooster, crape: crepe,
    domestic ass: donkey, edible corn: corn, fireplug: fire hydrant, flute glass: champagne flute,
    freshener: air freshener, gameboard: game board, gargle: mouthwash, gasmask: gas mask, golfcart: golf cart,
    grizzly: grizzly bear, hand glass: magnifying glass, icecream: ice cream, ice tea: iced tea, jean: jeans,
    lamb-chop: lamb chop, lego: Lego brick, nailfile: nail file, petfood: pet food, phonograph record: vinyl record,
    pug-dog: pug, puncher: hole punch, radio receiver: radio, razorblade: razor blade, saltshaker: salt shaker,
    sherbert: sherbet, short pants: shorts, soupspoon: soup spoon, soya milk: soy milk, spectacles: glasses,
    sweat pants: sweatpants, toilet tissue: toilet paper, tux: tuxedo, underdrawers: underpants, wineglass: wine glass,
    bat (animal): live bat, bow (weapon): archery bow, bow (decorative ribbons): ribbon bow, cab (taxi): taxi,
    camper (vehicle): camper van, cayenne (spice): cayenne pepper, chicken (animal): live chicken,
    chili (vegetable): chili pepper, crisp (potato chip): potato chip, file (tool): hand file,
    fish (food): piece of fish, flipper (footwear): swim fin, football (american): American football,
    iron (for clothing): clothes iron, knight (chess piece): chess knight,
    knocker (on a door): door knocker, legging (clothing): leggings, loafer (type of shoe): loafer,
    mat (gym equipment): gym mat, mixer (kitchen tool): kitchen mixer, monitor (computer equipment): computer monitor,
    monitor (computer equipment) computer monitor: computer monitor, mound (baseball): pitcher's mound,
    mouse (animal rodent): live mouse, mouse (computer equipment): computer mouse, octopus (food): octopus meat,
    passenger car (part of a train): passenger train car, poker (fire stirring tool): fire poker, pop (soda): soda,
    puffer (fish): puffer fish, reamer (juicer): citrus juicer, router (computer equipment): network router,
    runner (carpet): carpet runner, salmon (food): piece of salmon, scale (measuring instrument): weighing scale,
    shaver (electric): electric shaver, shredder (for paper): paper shredder, sling (bandage): arm sling,
    steamer (kitchen appliance): food steamer, straw (for drinking): drinking straw,
    tank (storage vessel): storage tank, triangle (musical instrument): musical triangle,
    truffle (chocolate): chocolate truffle, turkey (food): turkey meat,
    master chef can: coffee can, tuna fish can: tuna can, pitcher base: pitcher, bleach cleanser: bleach bottle,
    table cloth: tablecloth, robots dvd: Robots DVD, reynolds wrap: Reynolds Wrap box, windex: Windex bottle,
    poland spring water: Poland Spring water bottle, colgate toothbrush 4pk: pack of Colgate toothbrushes}
  # Irregular plurals, and singulars that look plural. A name ends as its last word does, or the one before "of".
  plurals: {person: people, man: men, woman: women, child: children, mouse: mice, goose: geese, foot: feet,
    tooth: teeth, die: dice, sheep: sheep, deer: deer, fish: fish, lens: lenses, thermos: thermoses, canvas: canvases,
    rhinoceros: rhinoceroses, atlas: atlases, iris: irises, cactus: cacti, octopus: octopuses, banjo: banjos,
    burrito: burritos, flamingo: flamingos, tuxedo: tuxedos, chili: chilies, chilli: chillies}
  pairs: [binoculars, trousers, suspenders, overalls, pajamas, tights, stockings, leggings, chaps, underpants,
    sweatpants, pantyhose, skis, socks, gloves, handcuffs]
  mass: [alcohol, ammunition, applesauce, armor, asparagus, bacon, bait, bamboo, batter, beef, bleach, cardboard,
    caviar, celery, cereal, chain mail, champagne, chinaware, cider, clothing, coffee, coleslaw, cornbread, cornmeal,
    cream, custard, cutlery, detergent, equipment, fleece, floss, flour, foil, food, fudge, furniture, garbage, gelatin,
    gift wrap, ginger, glue, grass, guacamole, gum, hair, hair spray, ham, honey, hummus, ice, incense, jam, jewelry,
    juice, ketchup, lasagna, laundry, leather, lemonade, lip balm, liquor, lotion, luggage, maize, mashed potato,
    material, medicine, milk, money, mousse, mouthwash, mustard, oil, oregano, parchment, pasta, perfume, pottery,
    pudding, rice, root beer, salami, salsa, salt, sauce, shampoo, sherbet, silverware, soda, soup, spinach, sportswear,
    stew, sugar, sugarcane, sunscreen, sweetcorn, tartan, tea, tequila, thread, tinfoil, tinsel, tofu, trash, underwear,
    vinegar, vodka, wasabi, water, whiskey, wine, chicken wire, cayenne pepper, yogurt]
  # Although the last word is a mass noun.
  countable: [live chicken, mint candy]
