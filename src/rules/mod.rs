//! What a trigger's rules make of rows: which columns go, what their values become, and which changes meet `where`.

pub mod filter;
mod mask;
mod plan;

pub use mask::ColumnMasks;
pub use plan::ColumnPlan;
