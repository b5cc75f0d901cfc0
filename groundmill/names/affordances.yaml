# What things are for, and what they are made of. A release stores this file, and its audit reads that copy.

# `names` serve the function. `maybe` could, and so stop the question. All of `known` (by default, of `names`) must be
# complete or absent in the frame: a knife is not the only thing to cut with if nobody looked for scissors.
functions:
  cut:
    phrases: [something to cut with, the thing that you would cut with, the tool for cutting]
    names: [knife, scissors]
    maybe: [blade, cutter, saw, axe, peeler, fork, pizza, cake]
  cut_paper:
    phrases: [something to cut paper with, the tool for cutting paper, the thing that you would snip a thread with]
    names: [scissors]
    maybe: [knife, blade, cutter]
  drink:
    phrases: [something to drink from, the thing that you could drink out of, something to pour yourself a drink into]
    names: [cup, mug, glass, wine glass, teacup, tumbler]
    known: [cup, bottle]
    maybe: [bottle, can, jar, jug, pitcher, flask, bowl, vase]
  spoon:
    phrases: [something to eat soup with, the utensil for scooping up soup, the utensil that you would stir tea with]
    names: [spoon]
    maybe: [ladle, scoop, bowl, chopstick]
  spear_food:
    phrases: [the utensil with prongs for picking up food, the utensil for twirling spaghetti, the utensil to eat a salad with]
    names: [fork]
    maybe: [chopstick, tongs]
  cook:
    phrases: [something to boil water in on a stove, the thing that you would cook soup in]
    names: [pot, saucepan]
    known: [pot, pan, kettle]
    maybe: [pan, kettle, wok, bowl]
  wipe:
    phrases: [something to wipe up a spill with, the thing that you would wipe the table with]
    names: [sponge, towel, cloth, rag]
    known: [sponge, towel]
    maybe: [napkin, tissue, paper, brush]
  drive_nail:
    phrases: [something to drive a nail in with, the tool for knocking in nails]
    names: [hammer]
    maybe: [mallet]
  turn_screw:
    phrases: [something to tighten a screw with, the tool for turning screws]
    names: [screwdriver]
    maybe: [drill, hex key]
  peel_and_eat:
    phrases: [the fruit that you peel by hand before eating it, a snack that has to be peeled first]
    names: [banana, orange]
    known: [banana, orange, apple]
    maybe: [fruit, egg]
  sit:
    phrases: [something to sit on, the piece of furniture for sitting, somewhere to sit down]
    names: [chair, sofa, bench, stool]
    known: [chair, sofa, bench]
    maybe: [bed, toilet, motorcycle, bicycle, horse, car, boat, cushion, suitcase]
  sleep:
    phrases: [something to sleep on, the piece of furniture for sleeping, somewhere to lie down for the night]
    names: [bed]
    known: [bed, sofa]
    maybe: [sofa, mattress, crib, pillow]
  keep_cold:
    phrases: [the appliance that keeps food cold, somewhere to keep milk fresh, the appliance for chilling drinks]
    names: [refrigerator]
    maybe: [freezer, cooler]
  reheat:
    phrases: [the appliance that reheats food in a minute, the appliance for warming up leftovers quickly]
    names: [microwave]
    maybe: [toaster]
  bake:
    phrases: [the appliance to bake a cake in, the appliance for roasting]
    names: [oven]
    maybe: [toaster, stove]
  toast:
    phrases: [the appliance made for browning slices of bread]
    names: [toaster]
  wash_hands:
    phrases: [somewhere to wash your hands, the place to rinse something under running water]
    names: [sink]
    maybe: [basin, bathtub, faucet]
  tell_time:
    phrases: [something that tells the time, the thing to look at to know what time it is]
    names: [clock, watch]
    known: [clock]
    maybe: [cell phone, laptop, microwave, oven, television, person]
  call:
    phrases: [something to make a call with, the device for ringing someone]
    names: [cell phone, telephone]
    known: [cell phone]
    maybe: [laptop, tablet, television, remote control]
  type:
    phrases: [something to type on, the device for entering text]
    names: [keyboard]
    known: [keyboard, laptop]
    maybe: [laptop, cell phone, tablet]
  move_cursor:
    phrases: [the device that moves the pointer on a screen, the thing that you click with]
    names: [computer mouse]
  change_channel:
    phrases: [something to control a TV or a console with, the hand-held device for working a TV or a game from afar]
    names: [remote control]
  keep_dry:
    phrases: [something that gives shelter from rain or sun, the thing that opens up to keep off rain or sun]
    names: [umbrella]
    maybe: [tent, awning]
  brush_teeth:
    phrases: [something to clean your teeth with, the thing that toothpaste goes on]
    names: [toothbrush]
  hold_flowers:
    phrases: [something made to hold cut flowers, the thing that you would stand a bouquet in]
    names: [vase]
    maybe: [potted plant, jug, pitcher, jar]
  read:
    phrases: [something with pages to read, the thing whose pages you turn]
    names: [book]
    maybe: [magazine, newspaper, notebook]
  pack:
    phrases: [something to pack clothes in for a trip, the luggage for a long journey]
    names: [suitcase]
    known: [suitcase, backpack, handbag]
    maybe: [backpack, handbag, bag]
  pedal:
    phrases: [something to ride by pedalling, the vehicle that is driven by pedals]
    names: [bicycle]
  fire_water:
    phrases: [the place where firefighters would connect a hose, the street fitting that supplies water for a fire]
    names: [fire hydrant]
  pay_parking:
    phrases: [the place to pay for parking, the machine that takes money for a parking space]
    names: [parking meter]
  cuddle:
    phrases: [a soft toy to cuddle, the stuffed toy that a child would hug]
    names: [teddy bear]
    maybe: [doll]

# Part labels, as they are said. A label of the form `mug:handle` is said as `handle`. Other labels are not asked about:
# with PASCAL-Part's `leye`, the viewer's left and the subject's would be confused.
parts:
  {head: head, torso: torso, neck: neck, nose: nose, mouth: mouth, hair: hair, tail: tail, beak: beak, muzzle: muzzle,
   cap: cap, lid: lid, body: body, screen: screen, handle: handle, blade: blade, spout: spout, saddle: saddle,
   handlebar: handlebar, fwheel: front wheel, bwheel: back wheel, fliplate: front licence plate,
   bliplate: rear licence plate, pot: pot, stern: tail fin}
# Nobody could point to these as a place of their own.
unasked_parts: [side, inner side, inner wall, inner body, bottom, back, top, base, text, label, logo, drawing]

# Parts chosen by a verb. `of` limits the things that the verb makes sense for.
actions:
  hold:
    phrases: ["the part by which you would hold {whole}", "where to grasp {whole}", "where you would hold {whole}"]
    parts: [handle, grip]
    of: [cup, mug, pot, pan, frying pan, kettle, teapot, jug, pitcher, knife, fork, spoon, ladle, spatula, hammer,
      screwdriver, scissors, pliers, wrench, drill, broom, brush, basket, bucket, handbag, umbrella]
  cut:
    phrases: ["the part of {whole} that cuts", "the part of {whole} that does the cutting"]
    parts: [blade]
    of: [knife, scissors]
  open:
    phrases: ["the part of {whole} that you take off to open it", "the part that keeps {whole} closed"]
    parts: [cap, lid]
    of: [bottle, jar, pot, pan, kettle, teapot, box, can, pen]
  pour:
    phrases: ["the part of {whole} that it pours from", "where liquid comes out of {whole}"]
    parts: [spout]
  strike:
    phrases: ["the part of {whole} that hits the nail"]
    parts: [face]
    of: [hammer]
  sit:
    phrases: ["the part of {whole} that you sit on", "where to sit on {whole}"]
    parts: [seat, saddle]
    of: [chair, bench, stool, bicycle, motorcycle, motorbike]
  steer:
    phrases: ["the part of {whole} that you steer with", "where you would hold {whole} to steer it"]
    parts: [handlebar]
  watch:
    phrases: ["the part of {whole} that shows the picture", "the part of {whole} that you look at while using it"]
    parts: [screen]
  smell:
    phrases: ["the part with which {whole} smells", "the part that lets {whole} smell"]
    parts: [nose]
  eat:
    phrases: ["the part where {whole} takes in food"]
    parts: [mouth, beak]

# A dataset's own attributes, as adjectives. An object with one of a group's values is taken not to have its others.
appearances:
  material: {wood: wooden, metal: metal, plastic: plastic, glass: glass, ceramic: ceramic, paper: paper,
    leather: leather, fabric: fabric, stone: stone, rattan: wicker}
  pattern: {plain: plain, striped: striped, dotted: dotted, checkered: checked, floral: floral}

# Each colour, and those that someone might call it instead.
colours:
  red: [orange, pink, brown, purple]
  orange: [red, yellow, brown]
  yellow: [orange, green, white, brown, beige, gold]
  green: [yellow, blue]
  blue: [green, purple, grey, black]
  purple: [blue, pink, red]
  pink: [red, purple, white, orange]
  brown: [red, orange, yellow, black, beige, gold]
  black: [grey, brown, blue]
  white: [grey, silver, beige, yellow, pink]
  grey: [black, white, silver, blue]
  silver: [grey, white]
  beige: [white, brown, yellow]
  gold: [yellow, brown, orange]

# Their pixels show what is in, on or behind them, so their colour is never measured.
see_through: [glass, wine glass, jar, window, mirror, television, monitor, screen, laptop, cell phone, table, bed, oven,
  microwave, sink, clock, traffic light, potted plant, plant, pizza, sandwich, hot dog, cake, bicycle, tennis racket,
  fork, knife, spoon, scissors, book]

# Words that leave a thing what it is, besides the attributes. A red cup is to drink from, and an egg cup is not.
plain_qualifiers: [small, little, big, large, tall, short, round, square, light, dark, gray, wood, steel, empty, steak,
  butcher, kitchen, folding, rocking, deck, bunk, alarm, wall, computer, comic, hardback, paperback, bath, soup, mandarin]

# Open at the top, so that what is in them can be seen. A box may be closed.
containers: [bowl, basket, pot, pan, saucepan, frying pan, sink, bin, bucket, tray, crate, cup, mug]

# COCO often draws one outline around a bunch or a row of these.
bunched: [banana, book, carrot, broccoli, grape]
# And only some of a heap of these.
heaped: [apple, orange, donut]

# Other things lie on or before these, and labellers often pass them over: they are no references, and never absent.
surroundings: [table, desk, counter, countertop, floor, wall, carpet, bed, curtain, window]
