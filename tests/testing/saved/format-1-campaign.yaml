format: 1
rules:
- wrong.yaml
numerics: exact
fault: |
  result 0 differs on device 0
    %arg0   device 0: [0.0, 0.0, 0.0, 0.0]
            device 1: [0.0, 0.0, 0.0, 0.0]
            device 2: [0.0, 0.0, 0.0, 0.0]
            device 3: [0.0, 0.0, 0.0, 1.0]
    before  every device: [0.0, 0.0, 0.0, 1.0]
    after   device 0: [0.0, 0.0, 0.0, 0.0]
            device 1: [0.0, 0.0, 0.0, 0.0]
            device 2: [0.0, 0.0, 0.0, 0.0]
            device 3: [0.0, 0.0, 0.0, 1.0]
before: |
  module attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 4 : i32} {
    func.func public @main(%arg0: tensor<4xf32>) -> tensor<4xf32> {
      %0 = "stablehlo.all_reduce"(%arg0) <{replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>}> ({
      ^bb0(%arg1: tensor<f32>, %arg2: tensor<f32>):
        %1 = stablehlo.add %arg1, %arg2 : tensor<f32>
        stablehlo.return %1 : tensor<f32>
      }) : (tensor<4xf32>) -> tensor<4xf32>
      return %0 : tensor<4xf32>
    }
  }
after: |
  module attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 4 : i32} {
    func.func public @main(%arg0: tensor<4xf32>) -> tensor<4xf32> {
      return %arg0 : tensor<4xf32>
    }
  }
inputs:
- 'dense<[[0x0, 0x0, 0x0, 0x0], [0x0, 0x0, 0x0, 0x0], [0x0, 0x0, 0x0, 0x0], [0x0, 0x0, 0x0, 0x3F800000]]> : tensor<4x4xf32>'
