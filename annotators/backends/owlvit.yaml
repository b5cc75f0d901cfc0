precision: 0.9
fitted_on:
  - droid-3view-mp4-json
  - agibot-3view-calibrated
  - lerobot-v20-gr1-sim
  - lvis-val
  - coco-val
recogniser: siglip
pictures: 01fc0df 068b43f 09f7cf1 0b7b8e7 0c2c2db 0d3d2d9 0dfe3dd 0f63392 1110095 13d6725 14e0f26 14ed934 155f8fb 18100ac 18d97ad 1a9196c 1b326e2 1d7b6df 1e46c23 1e8a43d 1f36c05 1fa9501 1fe01b3 2030ae6 24cb8cc 2589a2d 265384c 27e34f5 27e5ae2 2818c95 293d7f1 298e155 2a81b01 2ae38d9 2b08087 2be453a 2d22ec8 2d5825d 2f83b6b 30f664c 31775fa 358328b 3604f03 3662c87 38c7c0d 38d21ac 399dbf9 3a15308 3a28484 3b54906 3cd8974 3dab7cc 3e2ed5e 3f82251 40a57ca 4104605 412b64e 4386841 43c2f19 44e9de1 458ca2f 465e861 468684b 4721d70 47b0888 47f7b69 48185b0 48cb80c 4918af4 49ce83f 4a86356 4b3a000 4e2578c 4e7c801 531e6c7 54aaa09 567f3c0 59e17a3 5bc5fea 5bcc582 5c582c4 5dfe06d 5f0ecb4 5f34555 63202a2 6463b1e 6916323 69d38ed 6a0d532 6d0680a 70287e6 710209c 71abb7c 71e4939 731f6e1 736b708 7399f08 7480825 775ebc5 77bc61e 7972ec3 79ba045 7ef7bee 81b0435 8379352 84544da 851b06e 8610e79 86f559c 87a6899 8927e94 8968564 897790e 8a2ba00 8b67a8a 8c0d180 8c207fd 8c35f24 8d22d13 92d0f56 9331765 9366489 949fe9e 94f0b05 95838a7 96fd653 98eee03 99822ad 99ed1ef 9d33121 9d41f31 9d60798 9e0c541 a005873 a44953a a451884 a4c1c2e a4e1efa a590c38 a60a544 a60c82c a62b4fd a694100 a6df9ac a911e1c aaae582 aadb8d3 ab37435 abac3c4 ad731cc ae7046b b02789e b0b59a2 b11c325 b6a904f b6b74d8 b74f2d2 b8a94ed b9b4ea7 bc55e03 beb038a bfffd97 c10e0f0 c23259a c272f5c c2b264c c311b63 c3bc306 c447ebb c45aa98 c46d270 c494bb9 c59738a cb05985 cd6f110 cf79f29 d061778 d1d0e64 d5b522d d907381 d9c9464 dadf96d dafbb40 dbcdaf3 dcc2d6b ddf2320 dee8630 e02abc9 e0864ef e16a4b1 e170bf5 e334108 e3d45fb e3d7e18 e95cbe1 e9d4f04 eae458f eb6e3d5 eeb3f21 f194a85 f5e3176 f668dc9 f89f294 f8ec145 fa3a867 fc6b34a fd1a4f0 fdd74b8 ff5fa4b ffc3393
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
  paired:
    bias: -4.407
    by_feature:
      mask_score: 0.024
      mask_iou: 3.278
      size: -0.05
      cut_off: 0.02
      twins: 0.184
      twin_overlap: 0.708
      support: -0.053
      detected: -0.06
      detected_as: 0.143
      recognised: 0.054
      share: 0.051
      alike_share: 0.065
      inside_better: -0.397
      around_better: 0.284
      second_score: 0.638
    threshold: 0.8683
sets:
  paired:
    bias: 1.003
    by_feature:
      weakest: 0.549
      instances: -0.213
      smallest: -0.138
      clutter: -0.286
    threshold: 0.9047
