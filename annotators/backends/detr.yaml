# `groundmill calibrate --precision 0.95` on 176 images of COCO val2017, with DETR, SAM and SmolVLM.
precision: 0.95
fitted_on:
  - coco-val
labels:
  open:  # the feature `prior` is a formula for DETR's habits beside a small VLM
    by_feature: {prior: 1}
    threshold: 0.6
    is_fitted: false
  mirrored:
    bias: -4.312
    by_feature:
      prior: 0.145
      detected: 0.523
      mirror_score: 0.144
      mirror_iou: 0.704
      mask_score: 0.5
      mask_iou: 2.218
      size: 0.074
      cut_off: 0.072
      twins: 0.242
      twin_overlap: -0.156
    threshold: 0.8542
sets:
  mirrored:
    bias: 1.193
    by_feature:
      weakest: 0.74
      instances: 1.199
      smallest: 0.119
      clutter: -0.173
    threshold: 0.9128
pictures: >-
  09f7cf1 0c2c2db 0d3d2d9 0dfe3dd 0efb252 13d6725 14ed934 155f8fb 18100ac 1a9196c 1ae288b 1d72e40 1d7b6df 1e46c23
  1f36c05 1fa9501 24cb8cc 2589a2d 27e34f5 27e5ae2 2818c95 298e155 2b08087 2b35056 2e12aa4 2f83b6b 31775fa 356f330
  358328b 3604f03 362d0c2 3650bbc 3662c87 367e8b7 38c7c0d 39c2aa3 3b54906 3c40a03 3cd8974 3dab7cc 3e2ed5e 3f82251
  40a57ca 4104605 4386841 43c2f19 4513210 458ca2f 4721d70 47f7b69 4918af4 4a86356 4b3a000 4cda15a 4e2578c 522e27b
  531e6c7 535fe40 567f3c0 568c867 59e17a3 5b58249 5bcc582 5bed574 5c582c4 5dfe06d 5f0ecb4 5f34555 692b3f5 6a0d532
  6d0680a 6eeb619 710209c 71abb7c 71dd79a 71e4939 731f6e1 77bc61e 7972ec3 7ef7bee 81b0435 82617e2 8379352 84544da
  86f559c 8912a7e 8968564 897790e 8a2ba00 8a5b347 8b67a8a 8c0d180 8c207fd 8c35f24 8d22d13 8ef72b3 92d0f56 92e67cf
  92f1329 9331765 9366489 95838a7 9689d2b 96a2683 96fd653 98eee03 99822ad 9d41f31 a005873 a0b3484 a3ead88 a44953a
  a451884 a4c1c2e a556fbc a62b4fd a694100 a911e1c aadb8d3 abac3c4 abbbf1d ad731cc ae7046b b02789e b5f5557 b61fd8b
  b6a904f b6b74d8 b74f2d2 b8a94ed bc55e03 bfffd97 c10e0f0 c1b1555 c23259a c2b264c c3bc306 c447ebb c45aa98 c46d270
  c51c08a c59738a ca5551e cb05985 cf79f29 d061778 d4f7c98 d5b522d d65de34 d9c9464 dadf96d dafbb40 dcc2d6b e02abc9
  e0864ef e16a4b1 e170bf5 e3d7e18 e7284cb e839961 e95cbe1 e9d4f04 eb6e3d5 eeb3f21 f0970d8 f1a78f3 f4d73b4 f668dc9
  f89f294 f8ec145 fa3a867 fc6b34a fdd74b8 fe8bad7 ff5fa4b ffe0b50
