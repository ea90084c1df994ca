// The passes that choose layouts, and remove the ops that only move data.
#ifndef TIN_LAYOUT_PASSES
#define TIN_LAYOUT_PASSES

include "mlir/Pass/PassBase.td"

def ChannelsLastPass : Pass<"channels-last", "::mlir::func::FuncOp"> {
  let summary = "Makes convolutions and pools channels-last";
}

def RemoveReshapesPass : Pass<"remove-reshapes", "::mlir::func::FuncOp"> {
  let summary = "Moves reshapes and transposes until they merge, cancel or fold into weights";
  let options = [Option<"remarks", "remarks", "bool", "false",
                        "Says why each reshape or transpose stayed">];
}

def ExplainReshapesPass : Pass<"explain-reshapes", "::mlir::func::FuncOp"> {
  let summary = "Says why each reshape and transpose is there";
}

def LowerTilePass : Pass<"lower-tile", "::mlir::func::FuncOp"> {
  let summary = "Turns tiles into broadcasts";
  let options = [Option<"foldOnly", "fold-only", "bool", "false",
                        "Keeps whole the tiles that are not a plain broadcast">];
}

def LowerReorgPass : Pass<"lower-reorg", "::mlir::func::FuncOp"> {
  let summary = "Folds space-to-depth and depth-to-space into convolutions, or lowers them";
  let options = [Option<"foldOnly", "fold-only", "bool", "false",
                        "Keeps whole the reorgs that do not fold">];
}

#endif
