pub mod gains;
