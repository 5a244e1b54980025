mod cases;
mod properties;
mod supply;
mod victims;
