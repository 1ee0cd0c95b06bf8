"""ddpg"""
