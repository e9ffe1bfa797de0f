"""Source maps of Java classes, for tests and fuzzing."""

KOTLIN = """SMAP
Main.kt
Kotlin
*S Kotlin
*F
+ 1 Main.kt
shop/MainKt
+ 2 Util.kt
shop/util/UtilKt
+ 3 fake.kt
kotlin/jvm/internal/FakeKt
*L
1#1,4:1
2#2,3:5
1#3:8
*S KotlinDebug
*F
+ 1 Main.kt
shop/MainKt
*L
2#1:5,3
*E
"""
JSP = """SMAP
cart_jsp.java
JSP
*S JSP
*F
+ 0 cart.jsp
shop/cart.jsp
1 the header.jspf
*L
1,2:120
4,3:125,2
7:131,0
1#1:140,3
9:143
*E
"""
