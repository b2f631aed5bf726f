format: 1
rules:
- wrong.yaml
rule: negate-first
slices: 2x1
fault: |
  result 0 differs on device 0
    %arg0   device 0: [0.0, 0.0]
            device 1: [0.0, 1.0]
    before  every device: [-0.0, -1.0]
    after   every device: [-0.0, -0.0]
before: |
  module attributes {mhlo.num_partitions = 2 : i32, mhlo.num_replicas = 1 : i32} {
    func.func public @main(%arg0: tensor<2xf32>) -> tensor<2xf32> {
      %0 = "stablehlo.all_reduce"(%arg0) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>, use_global_device_ids}> ({
      ^bb0(%arg1: tensor<f32>, %arg2: tensor<f32>):
        %2 = stablehlo.maximum %arg1, %arg2 : tensor<f32>
        stablehlo.return %2 : tensor<f32>
      }) : (tensor<2xf32>) -> tensor<2xf32>
      %1 = stablehlo.negate %0 : tensor<2xf32>
      return %1 : tensor<2xf32>
    }
  }
after: |
  module attributes {mhlo.num_partitions = 2 : i32, mhlo.num_replicas = 1 : i32} {
    func.func public @main(%arg0: tensor<2xf32>) -> tensor<2xf32> {
      %0 = stablehlo.negate %arg0 : tensor<2xf32>
      %1 = "stablehlo.all_reduce"(%0) <{channel_handle = #stablehlo.channel_handle<handle = 2, type = 1>, replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>, use_global_device_ids}> ({
      ^bb0(%arg1: tensor<f32>, %arg2: tensor<f32>):
        %2 = stablehlo.maximum %arg1, %arg2 : tensor<f32>
        stablehlo.return %2 : tensor<f32>
      }) : (tensor<2xf32>) -> tensor<2xf32>
      return %1 : tensor<2xf32>
    }
  }
inputs:
- 'dense<[[0x0, 0x0], [0x0, 0x3F800000]]> : tensor<2x2xf32>'
