<?xml version="1.0"?>
<!--
  The laparoscope on an arm. Its one link is the mount: ssle_head_link or ssle_scope_link, at the
  lens, with x along the shaft toward the tip. The tracker publishes the frames below it.

    <xacro:ssle_scope parent="tool0" mount="head">
      <origin xyz="0 0 0.4" rpy="0 -1.570796 0"/>  (as ssle handeye prints it)
    </xacro:ssle_scope>

  The collision shapes are cylinders about the shaft, so they hold at any roll. Lengths are metres.
-->
<robot xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:macro name="ssle_cylinder" params="radius length behind">
    <origin xyz="${-behind - length / 2} 0 0" rpy="0 ${pi / 2} 0"/>
    <geometry><cylinder radius="${radius}" length="${length}"/></geometry>
  </xacro:macro>

  <xacro:macro name="ssle_scope"
      params="parent:=tool0 mount:=head shaft_length:=0.3 shaft_radius:=0.006
              head_length:=0.1 head_radius:=0.04 *origin">
    <xacro:property name="link" value="${dict(head='ssle_head_link', scope='ssle_scope_link')[mount]}"/>
    <joint name="ssle_mount_joint" type="fixed">
      <parent link="${parent}"/>
      <child link="${link}"/>
      <xacro:insert_block name="origin"/>
    </joint>
    <link name="${link}">
      <visual>
        <xacro:ssle_cylinder radius="${shaft_radius}" length="${shaft_length}" behind="0"/>
        <material name="ssle_steel"><color rgba="0.7 0.7 0.75 1"/></material>
      </visual>
      <visual>
        <xacro:ssle_cylinder radius="${head_radius}" length="${head_length}" behind="${shaft_length}"/>
        <material name="ssle_steel"/>
      </visual>
      <collision>
        <xacro:ssle_cylinder radius="${shaft_radius}" length="${shaft_length}" behind="0"/>
      </collision>
      <collision>
        <xacro:ssle_cylinder radius="${head_radius}" length="${head_length}" behind="${shaft_length}"/>
      </collision>
    </link>
  </xacro:macro>
</robot>
