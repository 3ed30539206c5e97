# For MoveIt's move_group. It skips a sensor that lacks any key, and each double needs its point.
octomap_resolution: 0.002  # m
sensors: [scope]
scope:
  sensor_plugin: occupancy_map_monitor/PointCloudOctomapUpdater
  point_cloud_topic: /ssle/points
  max_range: 0.3  # m. Keep it past the working range: MoveIt clears the rays to farther points.
  point_subsample: 2  # Of rows and columns. At 150 mm, the points are then 1.8 mm apart.
  padding_offset: 0.002  # m. Points this near the robot are taken for the robot.
  padding_scale: 1.0
  max_update_rate: 5.0
  filtered_cloud_topic: /ssle/points_filtered
