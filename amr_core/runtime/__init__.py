"""Settings, files, the hub, devices and parallel work."""
