"""What runs beside the simulator: acting, exploring, shaping."""
