"""What people declare: the settings, the workspace's folders, feeds, their patterns and periods."""
