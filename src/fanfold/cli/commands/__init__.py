"""One module for each command or small family. `app.COMMANDS` lists them."""
