GREETING = "from the folder"
