mod answering;
mod keys;
mod loading;
mod scrolling;
