# Minari datasets, which are downloaded if they are absent.
name: minari
id: null  # a Minari id or a folder, or a list of them to combine
min_return: null  # keeps the episodes with at least this return
best_fraction: null  # of those, keeps this share with the highest returns
episodes: null  # of those, keeps the first so many
