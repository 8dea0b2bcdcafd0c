"""What the commands that run cases share: a plan, a server, services and the scheduler."""
