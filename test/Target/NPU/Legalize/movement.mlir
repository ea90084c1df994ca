// RUN: convert-opt %s --npu-legalize | FileCheck %s
// The result parses, and no pattern applies to it again.
// RUN: convert-opt %s --npu-legalize --resumable | convert-opt --npu-legalize | FileCheck %s

!q = !quant.uniform<i8:f32, 0.5:-3>

// Two reshapes are one.
// CHECK-LABEL: @fold_reshape(
// CHECK-NEXT: npu.reshape %arg0 {{.*}} -> tensor<3x2xf32>
// CHECK-NEXT: npu.return
npu.graph @fold_reshape(%x: tensor<2x3xf32>) for "tflite" {
  %a = npu.reshape %x : (tensor<2x3xf32>) -> tensor<6xf32>
  %y = npu.reshape %a : (tensor<6xf32>) -> tensor<3x2xf32>
  npu.return %y : tensor<3x2xf32>
}

// Six axes that split an image into blocks.
// CHECK-LABEL: @transpose_as_reorg(
// CHECK: npu.reorg space_to_depth {{.*}} block 2 : (tensor<1x6x10x7xf32>) -> tensor<1x3x5x28xf32>
npu.graph @transpose_as_reorg(%x: tensor<1x3x2x5x2x7xf32>) for "tflite" {
  %y = npu.transpose %x [0, 1, 3, 2, 4, 5] : (tensor<1x3x2x5x2x7xf32>) -> tensor<1x3x5x2x2x7xf32>
  npu.return %y : tensor<1x3x5x2x2x7xf32>
}

// Five axes that do not merge take two transposes of four.
// CHECK-LABEL: @split_transpose(
// CHECK-COUNT-2: npu.transpose %{{[0-9]+}} [{{., ., .(, .)?}}] :
// CHECK-NOT: npu.transpose
// CHECK: npu.return
npu.graph @split_transpose(%x: tensor<2x3x4x5x6xf32>) for "tflite" {
  %y = npu.transpose %x [4, 2, 0, 3, 1] : (tensor<2x3x4x5x6xf32>) -> tensor<6x4x2x5x3xf32>
  npu.return %y : tensor<6x4x2x5x3xf32>
}

// TFLite Micro joins no more than ten tensors.
// CHECK-LABEL: @concat_in_groups(
// CHECK-NEXT: %[[TEN:.*]] = npu.concat {{.*}} -> tensor<10xf32>
// CHECK-NEXT: npu.concat %[[TEN]], %arg0 axis 0
npu.graph @concat_in_groups(%x: tensor<1xf32>) for "tflite" {
  %y = npu.concat %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x axis 0
      : (tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<11xf32>
  npu.return %y : tensor<11xf32>
}

// The axes before and after the joined one merge.
// CHECK-LABEL: @merge_concat_axes(
// CHECK: npu.concat {{.*}} axis 2 {{.*}} -> tensor<1x2x6x120xf32>
npu.graph @merge_concat_axes(%x: tensor<2x3x4x5x6xf32>) for "tflite" {
  %y = npu.concat %x, %x axis 1
      : (tensor<2x3x4x5x6xf32>, tensor<2x3x4x5x6xf32>) -> tensor<2x6x4x5x6xf32>
  npu.return %y : tensor<2x6x4x5x6xf32>
}

// The U55 has no reverse, and no gather.
// CHECK-LABEL: @reverse_by_taking(
// CHECK-NEXT: npu.slice %arg0 from [1]
// CHECK-NEXT: npu.slice %arg0 from [0]
// CHECK-NEXT: npu.concat
npu.graph @reverse_by_taking(%x: tensor<2x!q>) for "ethos-u55-128" {
  %y = npu.reverse %x axis 0 : (tensor<2x!q>) -> tensor<2x!q>
  npu.return %y : tensor<2x!q>
}

// A reverse is along an image's width.
// CHECK-LABEL: @reverse_along_width(
// CHECK: npu.reverse {{.*}} axis 2 : (tensor<1x1x3x5xf32>)
npu.graph @reverse_along_width(%x: tensor<3x5xf32>) for "tflite" {
  %y = npu.reverse %x axis 0 : (tensor<3x5xf32>) -> tensor<3x5xf32>
  npu.return %y : tensor<3x5xf32>
}

// TOSA has no steps: the elements become rows, of which it takes the first column.
// CHECK-LABEL: @slice_axis_by_axis(
// CHECK: npu.pad
// CHECK: npu.slice {{.*}} by [1, 1, 1, 1] : (tensor<1x3x2x1xf32>) -> tensor<1x3x1x1xf32>
npu.graph @slice_axis_by_axis(%x: tensor<6xf32>) for "tosa" {
  %y = npu.slice %x from [0] by [2] : (tensor<6xf32>) -> tensor<3xf32>
  npu.return %y : tensor<3xf32>
}

// VeriSilicon pads only with zeros.
// CHECK-LABEL: @pad_by_concat(
// CHECK-NEXT: %[[FILL:.*]] = npu.constant dense<-1> : tensor<2xi8>
// CHECK-NEXT: npu.concat %[[FILL]], %arg0
npu.graph @pad_by_concat(%x: tensor<4x!q>) for "verisilicon-int8" {
  %y = npu.pad %x [2] [0] with 1.0 : (tensor<4x!q>) -> tensor<6x!q>
  npu.return %y : tensor<6x!q>
}

// TOSA's validator takes pads of three axes.
// CHECK-LABEL: @pad_in_fewer_axes(
// CHECK: npu.pad {{.*}} [1, 1, 0] [0, 0, 0] : (tensor<2x2x3xf32>)
npu.graph @pad_in_fewer_axes(%x: tensor<1x2x2x3xf32>) for "tosa" {
  %y = npu.pad %x [0, 1, 1, 0] [0, 0, 0, 0] : (tensor<1x2x2x3xf32>) -> tensor<1x3x3x3xf32>
  npu.return %y : tensor<1x3x3x3xf32>
}

// TOSA has no reflection.
// CHECK-LABEL: @mirror_by_taking(
// CHECK-NEXT: %[[SECOND:.*]] = npu.slice %arg0 from [1]
// CHECK-NEXT: npu.concat %[[SECOND]], %arg0
npu.graph @mirror_by_taking(%x: tensor<3xf32>) for "tosa" {
  %y = npu.mirror_pad %x [1] [0] : (tensor<3xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// Without a tile, each concat doubles the tensor.
// CHECK-LABEL: @tile_axis_by_axis(
// CHECK: npu.concat {{.*}} -> tensor<1x1x2x3x
// CHECK-NEXT: npu.concat {{.*}} -> tensor<1x1x4x3x
npu.graph @tile_axis_by_axis(%x: tensor<1x3x!q>) for "verisilicon-int8" {
  %y = npu.tile %x : (tensor<1x3x!q>) -> tensor<4x3x!q>
  npu.return %y : tensor<4x3x!q>
}

// Only TFLite gathers in a batch.
// CHECK-LABEL: @gather_along_first_axis(
// CHECK-NEXT: npu.transpose %arg0 [1, 0, 2]
// CHECK: npu.gather {{.*}} -> tensor<7x10xf32>
// CHECK: npu.transpose
npu.graph @gather_along_first_axis(%x: tensor<2x3x5xf32>, %i: tensor<7xi32>) for "tosa" {
  %y = npu.gather %x, %i : (tensor<2x3x5xf32>, tensor<7xi32>) -> tensor<2x7x5xf32>
  npu.return %y : tensor<2x7x5xf32>
}

// Each element is repeated as often.
// CHECK-LABEL: @take_as_tile(
// CHECK: npu.tile {{.*}} -> tensor<1x2x2x1xf32>
npu.graph @take_as_tile(%x: tensor<2xf32>) for "tflite" {
  %y = npu.take %x [0, 0, 1, 1] axis 0 : (tensor<2xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// More than three runs.
// CHECK-LABEL: @take_as_gather(
// CHECK: npu.constant dense<[3, 1, 0, 2]> : tensor<4xi32>
// CHECK: npu.gather
npu.graph @take_as_gather(%x: tensor<4xf32>) for "tflite" {
  %y = npu.take %x [3, 1, 0, 2] axis 0 : (tensor<4xf32>) -> tensor<4xf32>
  npu.return %y : tensor<4xf32>
}

// Without a gather, more than 32 runs are a matrix of zeros and ones.
// CHECK-LABEL: @take_as_matmul(
// CHECK: tensor<33x33xi8>
// CHECK-NEXT: npu.fully_connected
npu.graph @take_as_matmul(%x: tensor<33x!q>) for "ethos-u55-128" {
  %y = npu.reverse %x axis 0 : (tensor<33x!q>) -> tensor<33x!q>
  npu.return %y : tensor<33x!q>
}

// Few runs.
// CHECK-LABEL: @take_as_slices(
// CHECK-NEXT: npu.slice %arg0 from [2] {{.*}} -> tensor<2xf32>
// CHECK-NEXT: npu.slice %arg0 from [0] {{.*}} -> tensor<1xf32>
// CHECK-NEXT: npu.concat
npu.graph @take_as_slices(%x: tensor<4xf32>) for "tflite" {
  %y = npu.take %x [2, 3, 0] axis 0 : (tensor<4xf32>) -> tensor<3xf32>
  npu.return %y : tensor<3xf32>
}
