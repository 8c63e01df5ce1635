module {
  func.func @graph(%arg0: tensor<f32>, %arg1: tensor<i1>, %arg2: tensor<i32>) -> tensor<f32> {
    %0 = tf_executor.graph {
      %control = tf_executor.island wraps "demo.start"() : () -> ()
      %outputs:2, %control_0 = tf_executor.island(%control) {
        %2 = "demo.work"(%arg0) : (tensor<f32>) -> tensor<f32>
        tf_executor.yield %2, %arg0 : tensor<f32>, tensor<f32>
      }
      %output, %control_1 = tf_executor.Enter %outputs#1, %control_0 frame "loop" parallel_iterations 4 : tensor<f32>
      %output_2, %token, %control_3 = tf_executor.NextIteration.Source : tensor<f32>
      %output_4, %value_index, %control_5 = tf_executor.Merge %output, %output_2 : tensor<f32> {T = f32}
      %output_6, %control_7 = tf_executor.LoopCond %arg1 : (tensor<i1>) -> (tensor<*xi1>, !tf_executor.control)
      %falseOutput, %trueOutput, %control_8 = tf_executor.Switch %output_4, %arg1 : tensor<f32>
      %outputs_9:3, %control_10 = tf_executor._SwitchN %arg0, %arg2 of 3 (%control) : tensor<f32>
      tf_executor.NextIteration.Sink[%token] %trueOutput, %control_10 : tensor<f32>
      %output_11, %control_12 = tf_executor.Exit %falseOutput : tensor<f32>
      %1 = tf_executor.ControlTrigger %control_8, %control_12
      tf_executor.fetch %output_11, %1 : tensor<f32>, !tf_executor.control
    }
    return %0 : tensor<f32>
  }
  func.func @replicas(%arg0: tensor<f32>, %arg1: tensor<f32>, %arg2: tensor<i32>) {
    %0:2 = tf_device.replicate([%arg0, %arg1] as %arg3: tensor<f32>, %arg2 as %arg4: tensor<i32>) {n = 2 : i32} {
      %2 = "tf_device.launch"() <{device = "CPU:0"}> ({
        tf_device.return %arg3 : tensor<f32>
      }) : () -> tensor<f32>
      tf_device.return %2 : tensor<f32>
    }
    tf_device.send %0#1 "key" "host" : tensor<f32>
    %1 = tf_device.receive "key" "host" : tensor<f32>
    return
  }
  func.func @runtime(%arg0: !tfrt.chain, %arg1: !tfrt_fallback.tf_tensor) -> !tfrt.chain {
    %0 = tfrt_fallback_async.const_dense_tensor dense<1> : tensor<i32>
    %out_op_chain, %results = tfrt_fallback_async.executeop.seq(%arg0) key(0) cost(1) device("CPU:0") "tf.Work"(%0, %arg1) {T = i32} : 1
    %1 = tfrt_fallback_async.predicate %results
    %2 = tfrt.cond %1 @runtime @runtime(%arg0, %0) : (!tfrt.chain, !tfrt_fallback.tf_tensor) -> !tfrt.chain
    %3 = tfrt.merge.chains %2, %out_op_chain : !tfrt.chain, !tfrt.chain
    tfrt.return %3 : !tfrt.chain
  }
}
