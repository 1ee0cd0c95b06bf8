"""distral"""
