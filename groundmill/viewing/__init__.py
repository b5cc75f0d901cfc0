"""Looking at the data: `browse` opens it in FiftyOne, and `show` draws and explains one piece of it."""
