# A Minari dataset, which is downloaded if it is absent.
name: minari
id: null  # a Minari id, or a folder
