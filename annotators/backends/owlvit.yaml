precision: 0.9
fitted_on:
  - x
models: []
recogniser: siglip
pictures: ''
labels:
  ranked:
    bias: -8.866
    by_feature:
      verdict: 0.25
      expected: 0.581
      mask_score: 4.388
      mask_iou: 4.465
      size: -0.307
      cut_off: -0.477
      twins: -0.078
      twin_overlap: 0.101
      support: 0.689
      detected: -0.639
      detected_as: 0.921
      recognised: -0.006
      share: 0.046
      alike_share: 0.249
      listed: 1.027
      inside_better: -0.49
      around_better: -0.458
    threshold: 0.7576
    is_fitted: true
  paired:
    bias: -4
    by_feature:
      second_score: 1
    threshold: 0.5
