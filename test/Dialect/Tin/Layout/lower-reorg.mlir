// RUN: convert-opt %s --lower-reorg=fold-only --fold-constants | FileCheck %s
// RUN: convert-opt %s --lower-reorg | FileCheck %s --check-prefix=LOWER \
// RUN:   --implicit-check-not=tin.space_to_depth --implicit-check-not=tin.depth_to_space

!wide = tensor<1x3x4x6xf32>
!deep = tensor<1x12x2x3xf32>
!phase = tensor<1x3x2x3xf32>

// CHECK-LABEL: @pixel_unshuffle
// CHECK-NEXT: tin.space_to_depth %arg0 block 2 <channel_major>
// CHECK-NEXT: return
// LOWER-LABEL: @pixel_unshuffle
// LOWER-NEXT: tin.reshape %arg0 {{.*}} -> tensor<3x2x2x3x2xf32>
// LOWER-NEXT: tin.transpose {{.*}} [0, 2, 4, 1, 3]
// LOWER-NEXT: tin.reshape
func.func @pixel_unshuffle(%x: !wide) -> !deep {
  %0 = tin.reshape %x : !wide -> tensor<1x3x2x2x3x2xf32>
  %1 = tin.transpose %0 [0, 1, 3, 5, 2, 4] : tensor<1x3x2x2x3x2xf32> -> tensor<1x3x2x2x2x3xf32>
  %2 = tin.reshape %1 : tensor<1x3x2x2x2x3xf32> -> !deep
  return %2 : !deep
}

// CHECK-LABEL: @symbolic_depth_to_space
// CHECK-NEXT: tin.depth_to_space %arg0 block 2 <block_major>
// CHECK-NEXT: return
func.func @symbolic_depth_to_space(%x: tensor<1x12x?x3xf32, #tin.dims<1, 12, h, 3>>) -> tensor<1x3x?x6xf32, #tin.dims<1, 3, 2*h, 6>> {
  %0 = tin.reshape %x : tensor<1x12x?x3xf32, #tin.dims<1, 12, h, 3>> -> tensor<2x2x3x?x3xf32, #tin.dims<2, 2, 3, h, 3>>
  %1 = tin.transpose %0 [2, 3, 0, 4, 1] : tensor<2x2x3x?x3xf32, #tin.dims<2, 2, 3, h, 3>> -> tensor<3x?x2x3x2xf32, #tin.dims<3, h, 2, 3, 2>>
  %2 = tin.reshape %1 : tensor<3x?x2x3x2xf32, #tin.dims<3, h, 2, 3, 2>> -> tensor<1x3x?x6xf32, #tin.dims<1, 3, 2*h, 6>>
  return %2 : tensor<1x3x?x6xf32, #tin.dims<1, 3, 2*h, 6>>
}

// CHECK-LABEL: @phases_swapped
// CHECK-NOT: tin.space_to_depth
// CHECK: return
func.func @phases_swapped(%x: !wide) -> !deep {
  %0 = tin.reshape %x : !wide -> tensor<1x3x2x2x3x2xf32>
  %1 = tin.transpose %0 [0, 1, 5, 3, 2, 4] : tensor<1x3x2x2x3x2xf32> -> tensor<1x3x2x2x2x3xf32>
  %2 = tin.reshape %1 : tensor<1x3x2x2x2x3xf32> -> !deep
  return %2 : !deep
}

// CHECK-LABEL: @slices_of_slices
// CHECK-NEXT: tin.space_to_depth %arg0 block 2 <block_major>
// CHECK-NEXT: return
func.func @slices_of_slices(%x: !wide) -> !deep {
  %even = tin.slice %x from <0, 0, 0, 0> by [1, 1, 2, 1] : !wide -> tensor<1x3x2x6xf32>
  %odd = tin.slice %x from <0, 0, 1, 0> by [1, 1, 2, 1] : !wide -> tensor<1x3x2x6xf32>
  %0 = tin.slice %even from <0, 0, 0, 0> by [1, 1, 1, 2] : tensor<1x3x2x6xf32> -> !phase
  %1 = tin.slice %even from <0, 0, 0, 1> by [1, 1, 1, 2] : tensor<1x3x2x6xf32> -> !phase
  %2 = tin.slice %odd from <0, 0, 0, 0> by [1, 1, 1, 2] : tensor<1x3x2x6xf32> -> !phase
  %3 = tin.slice %odd from <0, 0, 0, 1> by [1, 1, 1, 2] : tensor<1x3x2x6xf32> -> !phase
  %4 = tin.concat %0, %1, %2, %3 axis 1 : (!phase, !phase, !phase, !phase) -> !deep
  return %4 : !deep
}

// CHECK-LABEL: @phase_taken_twice
// CHECK: tin.concat
func.func @phase_taken_twice(%x: !wide) -> !deep {
  %0 = tin.slice %x from <0, 0, 0, 0> by [1, 1, 2, 2] : !wide -> !phase
  %1 = tin.slice %x from <0, 0, 0, 1> by [1, 1, 2, 2] : !wide -> !phase
  %2 = tin.slice %x from <0, 0, 1, 0> by [1, 1, 2, 2] : !wide -> !phase
  %3 = tin.concat %0, %1, %2, %2 axis 1 : (!phase, !phase, !phase, !phase) -> !deep
  return %3 : !deep
}

!pixel = tensor<1x1x1x1xi32>

// CHECK-LABEL: @focus
// CHECK-NEXT: %[[W:.*]] = tin.constant dense<{{\[+}}1, 3], [2, 4]]]]>
// CHECK-NEXT: tin.conv %arg0, %[[W]] strides [2, 2]
// CHECK-NEXT: return
func.func @focus(%x: tensor<1x1x2x2xi32>) -> !pixel {
  %w = tin.constant dense<[[[[1]], [[2]], [[3]], [[4]]]]> : tensor<1x4x1x1xi32>
  %0 = tin.slice %x from <0, 0, 0, 0> by [1, 1, 2, 2] : tensor<1x1x2x2xi32> -> !pixel
  %1 = tin.slice %x from <0, 0, 1, 0> by [1, 1, 2, 2] : tensor<1x1x2x2xi32> -> !pixel
  %2 = tin.slice %x from <0, 0, 0, 1> by [1, 1, 2, 2] : tensor<1x1x2x2xi32> -> !pixel
  %3 = tin.slice %x from <0, 0, 1, 1> by [1, 1, 2, 2] : tensor<1x1x2x2xi32> -> !pixel
  %4 = tin.concat %0, %1, %2, %3 axis 1 : (!pixel, !pixel, !pixel, !pixel) -> tensor<1x4x1x1xi32>
  %5 = tin.conv %4, %w strides [1, 1] dilations [1, 1] pads <0, 0> <0, 0> groups 1 : (tensor<1x4x1x1xi32>, tensor<1x4x1x1xi32>) -> !pixel
  return %5 : !pixel
}

// CHECK-LABEL: @padding_and_groups
// CHECK-NOT: tin.space_to_depth
// CHECK: tin.conv %arg0, {{.*}} strides [2, 4] dilations [1, 1] pads <2, 0> <2, 4> groups 3 {{.*}} tensor<3x1x6x2xf32>
func.func @padding_and_groups(%x: !wide) -> !phase {
  %w = tin.constant dense<1.0> : tensor<3x4x3x1xf32>
  %0 = tin.space_to_depth %x block 2 <channel_major> : !wide -> !deep
  %1 = tin.conv %0, %w strides [1, 2] dilations [1, 1] pads <1, 0> <1, 2> groups 3 : (!deep, tensor<3x4x3x1xf32>) -> !phase
  return %1 : !phase
}

// CHECK-LABEL: @groups_part_the_phases
// CHECK: %[[X:.*]] = tin.space_to_depth
// CHECK: tin.conv %[[X]]
func.func @groups_part_the_phases(%x: !wide) -> !phase {
  %w = tin.constant dense<1.0> : tensor<3x4x1x1xf32>
  %0 = tin.space_to_depth %x block 2 <block_major> : !wide -> !deep
  %1 = tin.conv %0, %w strides [1, 1] dilations [1, 1] pads <0, 0> <0, 0> groups 3 : (!deep, tensor<3x4x1x1xf32>) -> !phase
  return %1 : !phase
}

// CHECK-LABEL: @dilated
// CHECK: %[[X:.*]] = tin.space_to_depth
// CHECK: tin.conv %[[X]]
func.func @dilated(%x: !wide) -> !phase {
  %w = tin.constant dense<1.0> : tensor<3x12x1x2xf32>
  %0 = tin.space_to_depth %x block 2 <block_major> : !wide -> !deep
  %1 = tin.conv %0, %w strides [1, 1] dilations [1, 2] pads <0, 1> <0, 1> groups 1 : (!deep, tensor<3x12x1x2xf32>) -> !phase
  return %1 : !phase
}

// CHECK-LABEL: @pixel_shuffle_after_conv
// CHECK: tin.constant dense<[0, 4, 1, 5, 2, 6, 3, 7]>
// CHECK: tin.depth_to_space {{.*}} <block_major>
func.func @pixel_shuffle_after_conv(%x: !pixel) -> tensor<1x2x2x2xi32> {
  %w = tin.constant dense<1> : tensor<8x1x1x1xi32>
  %b = tin.constant dense<[0, 1, 2, 3, 4, 5, 6, 7]> : tensor<8xi32>
  %0 = tin.conv %x, %w, %b strides [1, 1] dilations [1, 1] pads <0, 0> <0, 0> groups 1 : (!pixel, tensor<8x1x1x1xi32>, tensor<8xi32>) -> tensor<1x8x1x1xi32>
  %1 = tin.relu %0 : tensor<1x8x1x1xi32>
  %2 = tin.depth_to_space %1 block 2 <channel_major> : tensor<1x8x1x1xi32> -> tensor<1x2x2x2xi32>
  return %2 : tensor<1x2x2x2xi32>
}

// CHECK-LABEL: @conv_has_another_user
// CHECK: tin.depth_to_space {{.*}} <channel_major>
func.func @conv_has_another_user(%x: !phase) -> (!wide, !deep) {
  %w = tin.constant dense<1.0> : tensor<12x3x1x1xf32>
  %0 = tin.conv %x, %w strides [1, 1] dilations [1, 1] pads <0, 0> <0, 0> groups 1 : (!phase, tensor<12x3x1x1xf32>) -> !deep
  %1 = tin.depth_to_space %0 block 2 <channel_major> : !deep -> !wide
  return %1, %0 : !wide, !deep
}
