profile: cpu
executor: inline
datasets:
  - {name: bridge-640-mp4-json, path: data/robot/bridge-640-mp4-json}
  - {name: droid-3view-mp4-json, path: data/robot/droid-3view-mp4-json}
  - {name: dualarm-3view-table-cleanup, path: data/robot/dualarm-3view-table-cleanup}
  - {name: lerobot-v21-cr5-banana, path: data/robot/lerobot-v21-cr5-banana}
  - {name: lerobot-v21-g1-inspire, path: data/robot/lerobot-v21-g1-inspire}
  - {name: lerobot-v30-droid, path: data/robot/lerobot-v30-droid}
  - {name: coco-val, path: data/labelled/coco-val}
  - {name: lvis-val, path: data/labelled/lvis-val}
  - {name: pascal-part, path: data/labelled/pascal-part}
  - {name: ycb-video, path: data/labelled/ycb-video}
training:
  precision: bf16
  trained_layers: [15, 27]
  guided_layers: [21, 23]
  share_images: true
  learning_rate: 5.0e-4
  pack_tokens: 512
  epochs: 2
  checkpoint_every_steps: 200
evaluation:
  precision: bf16
  batch_size: 32
  benchmarks: {robot-grounding: robot-scenes, roboafford: data/benchmarks/roboafford}
