# The objects that are looked for in every picture. An entry is a name, and after it other phrases that pool their
# evidence under that name. Names are singular, and in the word that a person would use.
# After an edit, run `python -m groundmill.annotators.text_embeddings`.

# Where two names under one of these stay close, the object gets this broader name.
broader:
  fruit: [apple|red apple|green apple, apricot, avocado, banana|yellow banana, blackberry, blueberry, cherry, coconut,
    fig, grape|bunch of grapes, grapefruit, kiwi|kiwi fruit, lemon, lime, mango, melon|cantaloupe,
    orange|orange fruit|tangerine, papaya, peach|nectarine, pear, persimmon, pineapple, plum, pomegranate, raspberry,
    strawberry, watermelon|slice of watermelon]
  vegetable: [artichoke, asparagus, beet, bell pepper|green pepper|red bell pepper|yellow bell pepper, broccoli,
    cabbage, carrot, cauliflower, celery, chili pepper|red chili|hot pepper, corn|corn cob|ear of corn,
    cucumber|pickle, eggplant|aubergine, garlic, ginger, gourd, green bean|pea pod, leek|spring onion, lettuce,
    mushroom|button mushroom, onion|red onion, potato, pumpkin, radish|turnip, sweet potato, tomato, zucchini]
  utensil: [bottle opener, can opener, chopstick|pair of chopsticks, corkscrew, fork|plastic fork, grater,
    knife|kitchen knife|plastic knife|butter knife, ladle, peeler, pizza cutter, potato masher, rolling pin,
    spatula|slotted turner|slotted spatula, spoon|plastic spoon|wooden spoon|serving spoon|measuring spoon,
    scoop|ice cream scoop, tongs, whisk]
  tool: [axe, caliper, chisel, clamp, crowbar, drill|power drill, glue gun, hammer, hex key, mallet, pliers|wire cutters,
    rake, saw, screwdriver, shovel, soldering iron, spirit level, tape measure, trowel, tweezers,
    utility knife|box cutter, wrench|spanner]

things:
  dishes: [bowl|plastic bowl|ceramic bowl|mixing bowl, plate|dinner plate|plastic plate|paper plate|saucer,
    cup|plastic cup|paper cup|teacup|tumbler, mug|coffee mug, glass|drinking glass, wine glass,
    pot|cooking pot|saucepan|metal pot|stainless steel pot, pan|frying pan|wok|small metal pan, lid|pot lid|plastic lid,
    kettle, teapot, coffee pot, pitcher|jug, colander|strainer, tray|serving tray|baking tray, muffin tin,
    cutting board|wooden chopping board, dish rack|dish drainer, measuring cup, funnel, coaster, mortar,
    salt shaker|pepper shaker, pepper mill, napkin holder, ice cube tray, egg carton, lunch box,
    baking dish, butter dish, cake stand, chopstick rest, cookie cutter, egg cup, gravy boat, juicer, kitchen timer,
    paper towel holder, pressure cooker, spice rack, steamer basket, sugar bowl, trivet, utensil holder, wine rack]
  containers: [bottle|water bottle|plastic bottle|glass bottle|wine bottle|beer bottle|ketchup bottle|mustard bottle|pill bottle|shampoo bottle|detergent bottle,
    spray bottle, baby bottle, soap dispenser, thermos,
    can|tin can|soda can|can of food|can of soup|can of potato chips|spray can, jar|glass jar|plastic jar|jar of cream,
    box|cardboard box|small box|cereal box|plastic box|gift box|wooden box, tissue box,
    carton|milk carton|juice box, basket|plastic basket|wicker basket|laundry basket,
    bin|storage bin|plastic bin|plastic crate, trash can|waste basket|trash bin with a liner, bucket, barrel,
    food container|plastic tub, bag|plastic bag|paper bag|shopping bag|zip bag, packet|snack bag|bag of chips|sachet,
    tube|tube of toothpaste, bottle cap, cork, vase, flower pot, watering can, toolbox, pen holder|desk organizer,
    pencil case, test tube, beaker, petri dish, cooler, cage,
    briefcase, canteen, coin purse, file box, gas cylinder, glasses case, jewelry box, oil can, paint can, pallet,
    piggy bank, pill box, safe, shoe box, test tube rack, trash bag, urn]
  food: [bagel, bacon, baguette, bread|slice of bread|loaf of bread|toast, bun|bread roll, burger, burrito, butter,
    cake|slice of cake, candy|lollipop, cheese|wedge of cheese, chocolate|chocolate bar, cookie|biscuit, cracker,
    croissant, cupcake|muffin, donut, drumstick|chicken leg, dumpling, egg|fried egg, french fries, ham, hot dog,
    ice cream|ice cream cone, noodles, nut|walnut, pancake, pasta, pie, pizza|slice of pizza, popcorn, pretzel, rice,
    salad, sandwich, sausage, shrimp, soup, steak|piece of meat, sushi|sushi roll|nigiri sushi, taco, tea bag, waffle,
    almond, brownie, cereal, cinnamon roll, coffee capsule, crepe, macaron, marshmallow, meatball, olive, omelet,
    peanut, pudding, roast chicken, salami, spring roll, sugar cube, tart, tofu, tortilla]
  textiles: [cloth|dish cloth|rag|microfiber cloth|piece of fabric|folded cloth|towel|hand towel, napkin, blanket,
    pillow|cushion, placemat, oven mitt, sponge|kitchen sponge, paper towel|roll of paper towels, toilet paper, tissue,
    rope, ribbon, yarn, spool of thread,
    bath mat, bubble wrap, cotton ball, doormat, foil, knitting needle, net, quilt, scouring pad, tarp]
  clothing: [apron, backpack, belt, boot, bracelet, cap|baseball cap, dress, earring, face mask, glasses|eyeglasses,
    glove, goggles, handbag|purse, hanger|clothes hanger, hat, helmet, jacket|coat, necklace, pants|jeans, ring, sandal,
    scarf, shirt|t-shirt, shoe|sneaker, shorts, skirt, slipper, sock, suitcase, sunglasses, sweater, swimsuit, tie,
    umbrella, vest, wallet, watch|wristwatch, clothespin, zipper,
    bathrobe, bib, bow tie, diaper, flip-flop, hair clip, hair tie, headband, high heel, hoodie, lanyard, life jacket,
    mitten, name badge, pajamas, shoelace, suit, underwear, wig]
  stationery: [binder, binder clip, book|paperback book|textbook, calculator, calendar, card|playing card|credit card,
    clipboard, crayon, envelope, eraser|whiteboard eraser, folder, glue stick, hole punch, magazine, map,
    marker|marker pen|whiteboard marker|highlighter, newspaper, notebook|notepad, paintbrush,
    paper|sheet of paper|crumpled paper|ball of paper, paper clip, pen|ballpoint pen, pencil, pencil sharpener,
    rubber band, ruler, scissors, stapler, sticky note, tape|roll of tape|duct tape|masking tape, tape dispenser,
    thumbtack, coin, banknote,
    bookend, bookmark, chalk, easel, ink bottle, magnifying glass, paint palette, passport, photograph, postcard,
    protractor, receipt, rubber stamp, safety pin, ticket]
  toys: [ball|rubber ball|tennis ball|soccer ball|basketball|baseball|golf ball|ping pong ball, balloon,
    block|toy block|wooden block|foam block|plastic cube|building brick, chess piece, chessboard, dice, doll, domino,
    figurine|action figure, jigsaw puzzle, marble, puzzle cube, rubber duck, spinning top,
    stuffed animal|plush toy, teddy bear, toy car|toy truck, toy dinosaur, toy train, yo-yo, kite,
    bowling pin, dart, dollhouse, jump rope, modeling clay, puppet, rattle, rocking horse, shuttlecock, toy airplane,
    toy boat, water gun, whistle, wooden ring]
  electronics: [alarm clock, battery, camera|webcam, cell phone|smartphone, charger|power adapter, circuit board, clock,
    computer|desktop computer, computer mouse, earbuds, flashlight, game controller, hard drive, headphones, keyboard,
    lamp|desk lamp, laptop, light bulb, microphone, monitor|computer screen, plug, power strip, printer, projector,
    radio, remote control, router, speaker, tablet, telephone, television, tripod, usb stick, multimeter,
    barcode scanner, cassette, compact disc, drone, game console, joystick, label maker, memory card, oscilloscope,
    power bank, record player, scanner, smoke detector, thermostat, vr headset, walkie-talkie]
  appliances: [air conditioner, air fryer, blender, coffee maker, dishwasher, fan, hair dryer, heater, iron, microwave,
    kitchen mixer, oven, refrigerator, rice cooker, sewing machine, stove|toy stove|stovetop, burner|stove burner, toaster,
    vacuum cleaner, washing machine, water dispenser, weighing scale, sink|kitchen sink|toy sink, faucet|tap, bathtub,
    shower head,
    3d printer, clothes dryer, food processor, grill, humidifier, ice maker, range hood, shredder, slow cooker,
    vending machine, waffle maker]
  furniture: [bench, bookcase, cabinet|cupboard, cart, chair|office chair|armchair, crib, door, drawer|open drawer, dresser,
    handle|door handle|drawer handle, knob|stove knob, ladder, light switch, mirror, picture frame|painting, poster,
    power outlet, push button, rack, shelf, sofa, stool, whiteboard, hook, radiator, fireplace,
    bulletin board, chandelier, coat rack, filing cabinet, high chair, ironing board, locker, nightstand, ottoman,
    shoe rack, towel rack, wardrobe]
  household: [ashtray, bandage, broom, brush|scrubbing brush|dish brush, candle, candle holder, comb, dustpan,
    fire extinguisher, flower|bouquet, hairbrush, key|bunch of keys, lighter, lipstick, matchbox, mop, nail clippers,
    padlock, potted plant|houseplant, razor, soap|bar of soap, squeegee, statue, syringe, thermometer, toothbrush,
    trophy, mouse pad, globe, bell, stone, leaf, stick, seashell, magnet, drinking straw,
    air freshener, binoculars, birdhouse, cactus, cigarette, cotton swab, crutch, dental floss, deodorant, hourglass,
    lantern, lint roller, microscope, nail polish, perfume bottle, pine cone, pipette, plunger, stethoscope,
    toilet brush, toothpick, walking cane, wreath]
  hardware: [bolt, bracket, chain, gear, hinge, hose, nail, peg, pipe, plank, screw, spring, valve, washer, wheel, brick,
    bearing, motor,
    cable tie, carabiner, caster, drill bit, fuse, hex nut, paint roller, pulley, sandpaper, socket wrench, tire, vise]
  sport and music: [baseball bat, baseball glove, bicycle, drum, dumbbell, flute, frisbee, golf club, guitar,
    hockey stick, paddle, piano, skateboard, skis, snowboard, surfboard, tennis racket, trumpet, violin, xylophone, tent,
    accordion, boxing glove, cymbal, fishing rod, gong, harmonica, roller skate, saxophone, ski pole, sled,
    tambourine, yoga mat]
  outdoors: [airplane, boat, bus, car, fire hydrant, flag, helicopter, license plate, mailbox, motorcycle, parking meter,
    pole, scooter, sign|street sign, stop sign, street light, stroller, tractor, traffic cone, traffic light, train,
    truck, van, wheelchair,
    ambulance, awning, banner, billboard, buoy, canoe, fire truck, forklift, fountain, lawn mower, manhole cover,
    shopping cart, trailer, tram, wheelbarrow]
  animals: [bear, bird, butterfly, cat, cow, crab, deer, dog, duck, elephant, fish|goldfish, frog, giraffe, goat, horse,
    lion, monkey, octopus, penguin, pig, rabbit, sheep, snake, tiger, turtle, zebra,
    bee, camel, chicken, dolphin, donkey, fox, goose, hamster, kangaroo, lobster, owl, panda, parrot, shark,
    squirrel, starfish]

# Most pictures hold many more of these than any detector finds. They are kept only if the instruction or the user names them.
parts: [handle, knob, push button, burner, hinge, hook, wheel, tire, zipper, shoelace, door, drawer, bottle cap, leaf]

# These take their own boxes, so that no object's name is put on them.
robot: [robot arm|black robot arm|white robot arm|robot joint|servo motor, gripper|robot gripper|robot claw|gripper finger,
  robot hand|humanoid robot hand]
hand: [hand|human hand|human arm, person|man|woman|child|human face|human leg]
background: [table|wooden table|desk|empty tabletop, counter|kitchen counter, wall|tiled wall|wooden panel|sheet of cardboard,
  floor|carpet, ceiling, window, curtain, bed, toilet, cable|tangle of wires, fence, ground|grass|road|sky|tree|building,
  surface|shadow|blurry texture|dark corner|metal frame|reflection, room|kitchen]
