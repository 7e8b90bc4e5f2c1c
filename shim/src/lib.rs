//! The library that hsatrace preloads into a program.
