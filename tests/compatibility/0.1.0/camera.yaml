%YAML 1.2
---
image_width: 768
image_height: 576
camera_matrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 830.27027027027032, 0., 383.5, 0., 830.27027027027032, 287.5,
       0., 0., 1. ]
distortion_coefficients: !!opencv-matrix
   rows: 1
   cols: 5
   dt: d
   data: [ -0.059999999999999998, 0.01, 0., 0., 0. ]
