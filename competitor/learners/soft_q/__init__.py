"""soft_q"""
