<?xml version="1.0"?>
<!-- ur_moveit_config's groups. The scope touches the wrist that holds it, which is no collision. -->
<robot xmlns:xacro="http://wiki.ros.org/xacro" name="$(arg name)">
  <xacro:include filename="$(find ur_moveit_config)/srdf/ur.srdf.xacro"/>
  <disable_collisions link1="wrist_3_link" link2="$(arg mount_link)" reason="Adjacent"/>
</robot>
